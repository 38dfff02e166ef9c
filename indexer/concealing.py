"""Finding secrets in what a server says, however it spells them."""

import html
import json
import re
from collections.abc import Iterable

REDACTED = "[redacted]"
SHORTEST_KEY = 6  # anything shorter, such as "v1" or "rpc", is likely a word that messages need

_PLAIN = re.compile("[A-Za-z0-9]+")  # what no encoding changes


class Secrets:
    """A short one is hidden only where it stands as a word of its own."""

    def __init__(self, secrets: Iterable[str]) -> None:
        longest_first = sorted(set(filter(None, secrets)), key=len, reverse=True)  # so that none is left in part
        self._patterns = [(_telltale(each), _pattern(each)) for each in longest_first]

    def hide(self, said: bytes) -> bytes:
        for telltale, pattern in self._patterns:
            if telltale in said:  # far quicker than the pattern, and every body is searched
                said = pattern.sub(REDACTED.encode(), said)
        return said

    def hide_in_text(self, said: str) -> str:
        """Also mends a lone surrogate."""
        return self.hide(said.encode(errors="replace")).decode()


def _telltale(secret: str) -> bytes:
    runs: list[str] = _PLAIN.findall(secret)
    return max(runs, key=len, default="").encode()


def _pattern(secret: str) -> re.Pattern[bytes]:
    pattern = "".join(map(_spellings, secret.encode(errors="replace").decode()))
    if len(secret) < SHORTEST_KEY:
        pattern = f"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])"
    return re.compile(pattern.encode())


def _spellings(character: str) -> str:
    """In a URL, in JSON and in HTML. Encoders differ in which characters they escape, so each is matched alone."""
    if _PLAIN.match(character):
        return character
    code = ord(character)
    in_url = ["%" + character.encode().hex("%"), "+" if character == " " else character]
    in_html = [html.escape(character), f"&#{code};", f"&#x{code:x};"]
    in_json = [json.dumps(character)[1:-1], f"\\u{code:04x}", f"\\{character}"]
    once = {character, *in_url, *in_html, *in_json}
    twice = {json.dumps(each)[1:-1] for each in once}  # as in a JSON message that quotes it
    return f"(?i:{'|'.join(map(re.escape, sorted(once | twice, key=len, reverse=True)))})"
