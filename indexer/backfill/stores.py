"""Where a lake's objects are kept: in a folder, in an S3 bucket or behind a web server."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urlsplit

from ledgerfold.indexer.archive.recorder import Recorder
from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.backfill.sources import retrying
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.values import escape
from ledgerfold.indexer.upstream import Upstream, UpstreamError
from ledgerfold.schema.errors import LedgerfoldError

if TYPE_CHECKING:
    from obstore.store import ClientConfig, ObjectStore, RetryConfig

MAX_OBJECT_BYTES = 2**30  # packed or unpacked

_SOURCE_KEY = "data-lake"
_PATIENCE = timedelta(minutes=5)  # for one object
_RETRY: "RetryConfig" = {"max_retries": 5, "retry_timeout": timedelta(minutes=1)}
_TOO_LARGE = f"is larger than the limit of {MAX_OBJECT_BYTES:,} bytes"
_DENIED = "is missing, or access to it is denied"  # as a bucket that may not be listed calls a missing key
_ABSENT = {404: "is missing", 403: _DENIED, 401: _DENIED}


class Store(Protocol):
    name: str  # holds no secret

    async def get(self, key: str) -> Reply:
        """A failure is in the reply's message, which follows the key in a sentence."""

    def quote(self, error: Exception) -> str:
        """Fit to be stored and shown."""


@asynccontextmanager
async def open_store(location: str, recorder: Recorder, *, signed: bool = False) -> AsyncIterator[Store]:
    """Requests to a bucket carry credentials only if `signed`."""
    if location.lower().startswith(("http://", "https://")):
        endpoint = Endpoint(location)
        recorder.conceal(endpoint.secrets)
        patience = _PATIENCE.total_seconds()
        async with Upstream(_SOURCE_KEY, endpoint, timeout=patience, max_reply_bytes=MAX_OBJECT_BYTES) as server:
            yield _WebServer(server)
    else:
        yield _Objects(location, signed)


class _WebServer:
    """Not through obstore, which follows a redirect and tells the next host the URL, with any key that it holds."""

    def __init__(self, server: Upstream) -> None:
        self._server, self.name = server, str(server.endpoint)

    async def get(self, key: str) -> Reply:
        try:
            return await retrying(partial(self._server.get, f"/{key}"))
        except UpstreamError as error:
            reply = error.reply
            assert reply
            status = reply.status_code or 0
            reply.error_message = _TOO_LARGE if error.kind == "too_large" else _ABSENT.get(status)
            if reply.error_message:
                reply.error_kind = None
            else:
                reason = "it has moved, and redirects are not followed" if status // 100 == 3 else str(error)
                reply.error_kind, reply.error_message = "transport", f"could not be read: {reason.rstrip('.')}"
            return reply

    def quote(self, error: Exception) -> str:
        return self._server.quote(error)


class _Objects:
    def __init__(self, location: str, signed: bool) -> None:
        self.name = location.rstrip("/") if "://" in location else str(Path(location).absolute())
        self._store = self._connect(location, signed)

    async def get(self, key: str) -> Reply:
        from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError

        reply, began = Reply(_SOURCE_KEY, f"{self.name}/{key}"), time.monotonic()
        try:
            result = await self._store.get_async(key)
            reply.status_code = 200
            if result.meta["size"] > MAX_OBJECT_BYTES:
                reply.error_message = _TOO_LARGE
            else:
                reply.body = bytes(await result.bytes_async())
        except FileNotFoundError:
            reply.status_code, reply.error_message = 404, _ABSENT[404]
        except (PermissionDeniedError, UnauthenticatedError):
            reply.status_code, reply.error_message = 403, _DENIED
        except (BaseError, OSError) as error:
            reply.error_kind, reply.error_message = "transport", f"could not be read: {self.quote(error)}"
        reply.latency_ms = round((time.monotonic() - began) * 1000)
        return reply

    def quote(self, error: Exception) -> str:
        return escape(str(error).partition("\n")[0][:300].encode(errors="replace"))

    def _connect(self, location: str, signed: bool) -> "ObjectStore":
        from obstore.exceptions import BaseError
        from obstore.store import LocalStore, S3Store

        client: ClientConfig = {"allow_http": True, "user_agent": "ledgerfold", "timeout": _PATIENCE}
        try:
            if urlsplit(location).scheme == "s3":
                return S3Store.from_url(location, skip_signature=not signed, client_options=client, retry_config=_RETRY)
            if Path(location).is_dir():
                return LocalStore(Path(location).absolute())
        except (BaseError, ValueError) as error:
            raise LedgerfoldError(f"The lake at {self.name} cannot be opened: {self.quote(error)}") from None
        raise LedgerfoldError("--lake is neither a folder that exists, nor an https:// or s3:// URL.")
