"""Where an upstream server is, and which parts of that must never be shown."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import unquote, unquote_plus, unquote_to_bytes, urlsplit

from ledgerfold.indexer.concealing import SHORTEST_KEY, Secrets

_NAMES_A_KEY = re.compile("key|token|secret|auth|pass", re.IGNORECASE)
_SCHEME = re.compile(r"^(Bearer|Basic) ", re.IGNORECASE)


class Endpoint:
    """Providers put the API key in the path, the query, the user info or a header, so all four are secret."""

    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        parts = urlsplit(url)
        user, _, host = parts.netloc.rpartition("@")
        basic = base64.b64encode(unquote_to_bytes(user if ":" in user else f"{user}:")).decode()
        self._name = f"{parts.scheme}://{host}"
        # A request has room for one Authorization, so a header that is given wins over the URL's user info.
        self.url, self.headers = parts._replace(netloc=host).geturl(), dict(headers or {})
        if user and "authorization" not in map(str.lower, self.headers):
            self.headers["Authorization"] = f"Basic {basic}"
        query = [pair.partition("=") for pair in parts.query.split("&")]
        suspects = [
            *user.split(":", 1),
            *parts.path.split("/"),
            *(value if value.strip("=") else name + equals + value for name, equals, value in query),  # or a bare key
            *(word for value in self.headers.values() for word in (value, *_SCHEME.sub("", value).split())),
        ]
        keys = [  # however short
            parts.password or parts.username or "",
            *(value for name, _, value in query if _NAMES_A_KEY.search(name)),
            *(value.rpartition(" ")[2] for name, value in self.headers.items() if _NAMES_A_KEY.search(name)),
        ]
        self.secrets = _decoded(keys) | {each for each in _decoded(suspects) if len(each) >= SHORTEST_KEY}
        self._secrets = Secrets(self.secrets)

    def __repr__(self) -> str:
        return self._name

    def redact(self, text: str) -> str:
        return self._secrets.hide_in_text(text.replace(self.url, self._name))


def _decoded(pieces: list[str]) -> set[str]:
    return {form for piece in pieces if piece for form in (piece, unquote(piece), unquote_plus(piece))}
