"""Who is asking, and what they may do."""

from ledgerfold.api.backend import HttpRequest, backend_of
from ledgerfold.api.policy import header


def client_of(request: HttpRequest) -> str:
    return str(request.scope.get("client_ip"))


async def signer_of(request: HttpRequest) -> str:
    authorization = header(request.scope["headers"], b"authorization") or b""
    return await backend_of(request).sign_in.signer(authorization.decode("latin-1"), client_of(request))


async def require_owner(request: HttpRequest, address: str) -> None:
    backend_of(request).sign_in.require_same(await signer_of(request), address)


async def require_owner_if_private(request: HttpRequest, address: str) -> None:
    """Call it before looking in any cache. The address is in its canonical form."""
    if backend_of(request).settings.private_notifications:
        await require_owner(request, address)
