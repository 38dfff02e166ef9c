"""Where an upstream server is, and which parts of that must never be shown."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import unquote, unquote_plus, unquote_to_bytes, urlsplit

SHORTEST_KEY = 6  # anything shorter, such as "v1" or "rpc", is a word that messages need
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
        pieces = [
            *user.split(":", 1),
            *parts.path.split("/"),
            *(pair.split("=", 1)[-1] for pair in parts.query.split("&")),
            *(word for value in self.headers.values() for word in (value, *_SCHEME.sub("", value).split())),
        ]
        secrets = {form for piece in pieces for form in (piece, unquote(piece), unquote_plus(piece))}
        self.secrets = sorted((each for each in secrets if len(each) >= SHORTEST_KEY), key=len, reverse=True)
        self._any_secret = re.compile("|".join(map(re.escape, self.secrets)) or "(?!)")

    def __repr__(self) -> str:
        return self._name

    def redact(self, text: str) -> str:
        return self._any_secret.sub("[redacted]", text.replace(self.url, self._name))
