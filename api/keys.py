"""API keys. Only a digest of each is held, so no message or traceback can repeat one."""

import re
from collections.abc import Sequence
from enum import StrEnum
from hashlib import sha256
from hmac import compare_digest
from typing import Self

from msgspec import Struct

_TOKEN = re.compile(r"[!-~]+")
_BEARER = re.compile(rb"bearer +([!-~]+) *", re.IGNORECASE)


class Scope(StrEnum):
    ARCHIVE_READ = "archive:read"
    ADMIN_CONFIG = "admin:config"


class Key(Struct, frozen=True):
    digest: bytes
    scopes: frozenset[Scope] = frozenset()

    @classmethod
    def of(cls, token: str, *scopes: Scope) -> Self:
        if not _TOKEN.fullmatch(token):
            raise ValueError("A token must be printable ASCII, with no space.")
        return cls(sha256(token.encode()).digest(), frozenset(scopes))

    @classmethod
    def parse(cls, entry: str) -> Self:
        """Takes `token=scope+scope`. The last `=` divides them, because a token in base64 may end in some."""
        token, _, scopes = entry.rpartition("=")
        return cls.of(token.strip(), *(Scope(each.strip()) for each in scopes.split("+")))

    @property
    def name(self) -> str:
        """What stands for it in the audit log."""
        return f"key:{self.digest.hex()[:8]}"


def bearer_token(authorization: bytes | None) -> bytes | None:
    """None under any other scheme, such as a DAO member's signature."""
    return match[1] if authorization and (match := _BEARER.fullmatch(authorization)) else None


def find_key(keys: Sequence[Key], token: bytes | None) -> Key | None:
    """Every key is compared, and by digests of one length, so the time tells nothing of which is near, or how long."""
    return key_with_digest(keys, sha256(token).digest()) if token else None


def key_with_digest(keys: Sequence[Key], digest: bytes) -> Key | None:
    """One that is listed twice has the scopes of both entries."""
    found = [key for key in keys if compare_digest(key.digest, digest)]
    return Key(digest, frozenset(scope for key in found for scope in key.scopes)) if found else None
