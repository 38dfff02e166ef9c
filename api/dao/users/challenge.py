"""The challenge that begins a sign-in."""

from typing import Annotated

from litestar import Response, get
from msgspec import Meta, Struct

from ledgerfold.api.backend import HttpRequest, backend_of, json_response
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import Parameter, query_of, text_schema
from ledgerfold.readmodel import nonces

_SIGNER = Parameter("address", "a G… or M… address", str, text_schema("[GM][A-Z2-7]{55,68}"), required=True)


class Challenge(Struct):
    nonce: Annotated[str, Meta(pattern=f"^{nonces.PATTERN}$")]


@get("/api/auth/challenge")
async def challenge(request: HttpRequest) -> Response[bytes]:
    address = _SIGNER.require(query_of(request.scope))
    return json_response(Challenge(await backend_of(request).sign_in.challenge(address)))


HANDLERS = [challenge]
OPERATIONS = [
    Operation("/api/auth/challenge", "A nonce for one signed request", Challenge, (_SIGNER,), tag="sign-in"),
]
