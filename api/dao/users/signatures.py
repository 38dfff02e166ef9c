"""The forms in which wallets sign a text."""

import base64
import re
from contextlib import suppress


def decode(text: str) -> bytes | None:
    """64 bytes, as hex or as standard base64 in its one canonical spelling."""
    if re.fullmatch("[0-9a-fA-F]{128}", text):
        return bytes.fromhex(text)
    if re.fullmatch("[A-Za-z0-9+/]{85}[AQgw]==", text):
        return base64.b64decode(text)
    return None


def verifies(account: str, text: str, signature: bytes) -> bool:
    """By SEP-53, or over the raw text. libsodium refuses a key of small order, for which anyone could sign.

    The first call imports stellar-sdk, so keep it off the event loop.
    """
    from stellar_sdk import Keypair
    from stellar_sdk.exceptions import BadSignatureError

    key = Keypair.from_public_key(account)
    for verify in (key.verify_message, key.verify):
        with suppress(BadSignatureError):
            verify(text.encode(), signature)
            return True
    return False
