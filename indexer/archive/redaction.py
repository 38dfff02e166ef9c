"""Taking secrets out of what is stored."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

from ledgerfold.indexer.stellar.endpoint import SHORTEST_KEY

REDACTED = "[redacted]"

# One that no server is given, and shorter than this, is likelier a word of a body than an echo: think of "ledger".
_SHORTEST_UNSENT = 12
_CREDENTIAL = re.compile(
    r"secret|passw|authorization|credential|cookie|signature|(api|access|private).?key|token$|^(key|auth|sig|pwd|jwt)$",
    re.IGNORECASE,
)
_USER_INFO = re.compile(r"(?<=://)[^/\s]+(?=@)")
_QUERY_PARAMETER = re.compile(r"(?<=[?&])([\w.-]+)=[^&#\s]*")
_GO_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in "<>&"}


class Redaction:
    """`sent` are the secrets that go to some upstream server, and `unsent` the rest."""

    def __init__(self, sent: Iterable[str], unsent: Iterable[str] = ()) -> None:
        sent, unsent = set(sent), {each for each in unsent if len(each) >= SHORTEST_KEY}
        in_bodies = _spellings(sent | {each for each in unsent if len(each) >= _SHORTEST_UNSENT})
        self._in_text = re.compile("|".join(map(re.escape, _spellings(sent | unsent))) or "(?!)")
        self._in_bodies = [each.encode() for each in in_bodies]
        # Each costs a pass over every body, so one that holds another is not looked for.
        self._telltales = [each.encode() for each in in_bodies if sum(other in each for other in in_bodies) == 1]

    def of_text(self, text: str) -> str:
        """Also mends what Postgres cannot hold: NUL, and a lone surrogate."""
        text = _USER_INFO.sub(REDACTED, self._in_text.sub(REDACTED, text))
        text = _QUERY_PARAMETER.sub(lambda m: f"{m[1]}={REDACTED}" if _CREDENTIAL.search(m[1]) else m[0], text)
        return text.replace("\0", "\ufffd").encode(errors="replace").decode()

    def of_params(self, value: object) -> object:
        """Of decoded JSON."""
        match value:
            case dict():
                return {
                    self.of_text(name): REDACTED if _CREDENTIAL.search(name) else self.of_params(each)
                    for name, each in value.items()
                }
            case list():
                return list(map(self.of_params, value))
            case str():
                return self.of_text(value)
        return value

    def of_body(self, body: bytes) -> bytes:
        """The very same object, if it holds no secret."""
        if any(each in body for each in self._telltales):
            for secret in self._in_bodies:
                body = body.replace(secret, REDACTED.encode())
        return body


def _spellings(secrets: set[str]) -> list[str]:
    """As a server may repeat them, in a URL or in JSON. The longest come first, so that none is left in part."""
    spellings = set()
    for secret in filter(None, secrets):
        in_json = json.dumps(secret)[1:-1]
        spellings |= {secret, quote(secret, safe=""), in_json, in_json.replace("/", r"\/")}
        spellings.add(in_json.translate(_GO_ESCAPES))
    return sorted(spellings, key=len, reverse=True)
