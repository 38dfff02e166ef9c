"""One POST to a webhook. Its URL is a secret, so no error holds any part of it."""

from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.schema.errors import LedgerfoldError


class Undelivered(LedgerfoldError):
    """The webhook did not take it, or did not say so."""


async def post(webhook: Endpoint, document: bytes, patience: float = 3) -> None:
    """Sends JSON. Only a 2xx answer counts as a delivery."""
    import aiohttp

    headers = {"Content-Type": "application/json", "User-Agent": "ledgerfold"} | webhook.headers
    try:
        async with aiohttp.request(
            "POST",
            webhook.url,
            data=document,
            headers=headers,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=patience),
        ) as response:
            status = response.status
    except TimeoutError:
        raise Undelivered(f"The webhook did not answer within {patience:g} s.") from None
    except aiohttp.ClientError as error:
        raise Undelivered(f"The webhook could not be reached ({type(error).__name__}).") from None
    if not 200 <= status < 300:
        raise Undelivered(f"The webhook answered HTTP {status}.")
