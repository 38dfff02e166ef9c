"""Limits on a request's size and on the time that it takes to arrive. A route gets only a whole request."""

import asyncio
from itertools import chain

from ledgerfold.api.asgi import App, Message, Receive, Send, starting_with
from ledgerfold.api.errors import ApiError
from ledgerfold.api.settings import ApiSettings

_HEADER_BYTES = 16_384
_SEGMENT_LENGTH = 100
_ANY_LENGTH = ("/api/v1/models/", "/models/")  # a row's key may be any text
_UNREAD = {"connection": "close"}  # the rest of the request is still on its way


class Intake:
    def __init__(self, app: App, settings: ApiSettings) -> None:
        self._app, self._body_limit, self._timeout = app, settings.body_limit, settings.request_timeout

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        path, fields = scope["path"], scope["fields"]
        if len(path) + len(scope["query_string"]) + len(b"".join(chain(*scope["headers"]))) > _HEADER_BYTES:
            raise ApiError(431, f"The URL and the headers must be at most {_HEADER_BYTES} bytes together.")
        if len(path) > _SEGMENT_LENGTH < max(map(len, path.split("/"))) and not path.startswith(_ANY_LENGTH):
            raise ApiError(414, f"A path parameter must be at most {_SEGMENT_LENGTH} characters.")
        if b"content-length" in fields or b"transfer-encoding" in fields:
            self._refuse_over_limit(int(fields.get(b"content-length", 0)))
            receive = starting_with(await self._body(receive), receive)
        await self._app(scope, receive, send)

    async def _body(self, receive: Receive) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(self._timeout):
                while (message := await receive())["type"] == "http.request":
                    body += message["body"]
                    self._refuse_over_limit(len(body))
                    if not message.get("more_body"):
                        return bytes(body)
        except TimeoutError:
            raise ApiError(408, f"A request must arrive within {self._timeout:g} seconds.", headers=_UNREAD) from None
        raise ApiError(400, "The request broke off.")

    def _refuse_over_limit(self, size: int) -> None:
        if size > self._body_limit:
            raise ApiError(413, f"A request's body must be at most {self._body_limit} bytes.", headers=_UNREAD)
