"""The forms that a setting's text may take."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import urlsplit

from ledgerfold.api.keys import Key, Scope
from ledgerfold.indexer.stellar.addresses import is_address, is_contract
from ledgerfold.schema.errors import LedgerfoldError

T = TypeVar("T")

_SECRET_KEY = re.compile(r"(?<![A-Z0-9])S[A-Z0-9]{30,}", re.IGNORECASE)  # even a mistyped one
_HARMLESS = re.compile(r"[^@?/\n]{,130}")  # no URL, wherever it was pasted


@dataclass(frozen=True)
class Form(Generic[T]):
    expected: str
    parse: Callable[[str], T]  # raises ValueError, whose text is never shown
    secret: bool = False

    def read(self, name: str, text: str) -> T:
        try:
            return self.parse(text.strip())
        except ValueError:
            shown = f"cannot be {text!r}" if _HARMLESS.fullmatch(text) and not self.secret else "is malformed"
            raise LedgerfoldError(conceal_secret_keys(f"{name} {shown}. Expected {self.expected}.")) from None


def conceal_secret_keys(text: str) -> str:
    return _SECRET_KEY.sub("[a secret key, not shown]", text)


def whole(least: int, most: int) -> Form[int]:
    def parse(text: str) -> int:
        _require(text.isdecimal() and least <= int(text) <= most)
        return int(text)

    return Form(f"a whole number from {least} to {most}, in digits alone", parse)


def one_of(choices: dict[str, T]) -> Form[T]:
    def parse(text: str) -> T:
        _require(text.lower() in choices)
        return choices[text.lower()]

    return Form(f"one of {', '.join(choices)}", parse)


def matching(pattern: str, expected: str, *, secret: bool = False) -> Form[str]:
    def parse(text: str) -> str:
        _require(re.fullmatch(pattern, text))
        return text

    return Form(expected, parse, secret)


def list_of(form: Form[T]) -> Form[tuple[T, ...]]:
    def parse(text: str) -> tuple[T, ...]:
        return tuple(form.parse(entry.strip()) for entry in text.split(",") if entry.strip())

    return Form(f"a list with commas between its entries, each {form.expected}", parse, form.secret)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _contract(text: str) -> str:
    _require(is_contract(text.upper()))
    return text.upper()


def _account(text: str) -> str:
    _require(text.upper().startswith("G") and is_address(text.upper()))
    return text.upper()


def _hops(text: str) -> int:
    return whole(0, 100).parse(text) if text.isdecimal() else int(BOOLEAN.parse(text))


def _folder(text: str) -> Path:
    _require(text.isprintable())
    return Path(text)


def _host(text: str) -> str:
    if ":" in text or re.fullmatch(r"[\d.]+", text):
        return str(ipaddress.ip_address(text.removeprefix("[").removesuffix("]")))
    _require(re.fullmatch(rb"[\w.-]+", text.encode("idna")))
    return text


def _header(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition(":"))
    _require(re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and re.fullmatch(r"[ -~]+", value))
    return name, value


def _http_url(text: str) -> str:
    # After an unescaped / or ? in a password, its start would pass for the host, which messages do show.
    _require(re.fullmatch(r"https?://([^/?]*@)?[^@]+", text, re.IGNORECASE))
    _require(text.isprintable() and not re.search(r"[ #]", text))
    parts = urlsplit(text)
    _require(_host(parts.hostname or "") and parts.port != 0)
    return text


def _origin(text: str) -> str:
    """As a browser sends it, or it would never match."""
    _require(re.fullmatch(r"\*|[a-z][\w+.-]*://[\w.:\[\]-]+/?", text.lower(), re.ASCII))
    return text.lower().removesuffix("/")


def _seconds(text: str) -> float:
    _require(0 < float(text) <= 3600)
    return float(text)


def _multiplier(text: str) -> float:
    _require(1 <= float(text) <= 1000)
    return float(text)


def _conninfo(text: str) -> str:
    import psycopg

    _require(text.isprintable())
    if re.match(r"[^=]*://", text):
        # libpq would take the rest of a password with an unescaped @ or / for a host or a database, and echo it.
        _require(re.fullmatch(r"postgres(ql)?://([^@/]*@)?+[^@?]*(\?.*)?", text))
    try:
        options = psycopg.conninfo.conninfo_to_dict(text)
    except psycopg.ProgrammingError:
        raise ValueError from None
    _require(not any("://" in str(options.get(each)) for each in ("host", "user", "dbname")))
    PORTS.parse(str(options.get("port", "")))
    return text


BOOLEAN = one_of({"true": True, "1": True, "false": False, "0": False})
HOPS = Form("false, true for one proxy, or the number of proxies in front of the API", _hops)
ACCOUNT = Form("an account: 56 letters and digits that start with G and end in a checksum", _account)
CONTRACT = Form("a contract id: 56 letters and digits that start with C and end in a checksum", _contract)
FOLDER = Form("a folder's path", _folder)
HOST = Form("an IP address or a host name with no port, such as 127.0.0.1 or 0.0.0.0", _host)
ORIGIN = Form("* or an origin with no path, such as https://app.example.org", _origin)
SECONDS = Form("a number of seconds above 0 and up to 3600, such as 5 or 2.5", _seconds)
PORTS = list_of(whole(1, 65535))
HEADERS = list_of(Form("as Name:Value", _header, secret=True))
KEYS = list_of(
    Form(
        f"as token=scope+scope, with a token of printable ASCII and no space, and scopes out of {', '.join(Scope)}",
        Key.parse,
        secret=True,
    )
)
TOKEN = Form("a token of printable ASCII, with no space", Key.of, secret=True)
MULTIPLIER = Form("a number from 1 to 1000, such as 2 or 1.5", _multiplier)
HTTP_URL = Form(
    "a URL such as https://rpc.example.org/KEY, with any space, @, /, ? or # in a key percent-encoded",
    _http_url,
    secret=True,
)
CONNINFO = Form(
    "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @, / or % in the password written as %40, %2F or %25",
    _conninfo,
    secret=True,
)
