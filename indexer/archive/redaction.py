"""Taking secrets out of what is stored."""

import re
from collections.abc import Iterable

from ledgerfold.indexer.concealing import REDACTED, SHORTEST_KEY, Secrets

# One that no server is given, and shorter than this, is likelier a word of a body than an echo: think of "ledger".
_SHORTEST_UNSENT = 12
_CREDENTIAL = re.compile(
    r"secret|passw|authorization|credential|cookie|signature|(api|access|private).?key|token$|^(key|auth|sig|pwd|jwt)$",
    re.IGNORECASE,
)
_USER_INFO = re.compile(r"(?<=://)[^/\s]+(?=@)")
_QUERY_PARAMETER = re.compile(r"(?<=[?&])([\w.-]+)=[^&#\s]*")


class Redaction:
    """`sent` are the secrets that go to some upstream server, and `unsent` the rest."""

    def __init__(self, sent: Iterable[str], unsent: Iterable[str] = ()) -> None:
        sent, unsent = set(sent), set(unsent)
        in_failures = sent | {each for each in unsent if len(each) >= _SHORTEST_UNSENT}
        self._in_failures = Secrets(in_failures)
        self._in_bodies = Secrets(each for each in in_failures if len(each) >= SHORTEST_KEY)
        self._in_text = Secrets(each for each in sent | unsent if len(each) >= SHORTEST_KEY)

    def of_text(self, text: str) -> str:
        """Also mends what Postgres cannot hold: NUL, and a lone surrogate."""
        text = _USER_INFO.sub(REDACTED, self._in_text.hide_in_text(text))
        text = _QUERY_PARAMETER.sub(lambda m: f"{m[1]}={REDACTED}" if _CREDENTIAL.search(m[1]) else m[0], text)
        return text.replace("\0", "\ufffd")

    def of_error(self, message: str) -> str:
        return self.of_text(self._in_failures.hide_in_text(message))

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

    def of_body(self, body: bytes, *, failed: bool) -> bytes:
        """In a good reply, a match for a short key is a part of the data, and hiding it would spoil the evidence."""
        return (self._in_failures if failed else self._in_bodies).hide(body)
