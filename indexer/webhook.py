"""One POST to a webhook. Its URL is a secret, so no error holds any part of it."""

import base64
import hmac
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.schema.errors import LedgerfoldError

if TYPE_CHECKING:
    from aiohttp import ClientSession


class Undelivered(LedgerfoldError):
    """The webhook did not take it, or did not say so."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after  # the seconds that it asked for


def signed(message_id: str, document: bytes, keys: Sequence[bytes]) -> dict[str, str]:
    """The headers of a Standard Webhooks message that is sent now."""
    now = str(int(time.time()))
    content = f"{message_id}.{now}.".encode() + document
    signatures = (f"v1,{base64.b64encode(hmac.digest(key, content, 'sha256')).decode()}" for key in keys)
    return {"webhook-id": message_id, "webhook-timestamp": now, "webhook-signature": " ".join(signatures)}


def open_session() -> "ClientSession":
    """Keeps a connection open between messages."""
    import aiohttp

    return aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())


async def post(
    webhook: Endpoint,
    document: bytes,
    patience: float = 3,
    *,
    headers: Mapping[str, str] | None = None,
    session: "ClientSession | None" = None,
) -> None:
    """Sends JSON. Only a 2xx answer counts as a delivery."""
    import aiohttp

    headers = {"Content-Type": "application/json", "User-Agent": "ledgerfold", **webhook.headers, **(headers or {})}
    timeout = aiohttp.ClientTimeout(total=patience)
    try:
        async with (
            nullcontext(session) if session else open_session() as client,
            client.post(webhook.url, data=document, headers=headers, allow_redirects=False, timeout=timeout) as reply,
        ):
            status, asked = reply.status, reply.headers.get("Retry-After", "")
    except TimeoutError:
        raise Undelivered(f"The webhook did not answer within {patience:g} s.") from None
    except (aiohttp.ClientError, UnicodeError) as error:  # the latter for a host name that cannot be encoded
        raise Undelivered(f"The webhook could not be reached ({type(error).__name__}).") from None
    if not 200 <= status < 300:
        raise Undelivered(
            f"The webhook answered HTTP {status}.", int(asked) if re.fullmatch("[0-9]{1,9}", asked) else 0
        )
