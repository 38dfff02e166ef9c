"""Who is asking, and what they may do."""

from ledgerfold.api.asgi import header
from ledgerfold.api.backend import HttpRequest, backend_of
from ledgerfold.api.errors import ApiError
from ledgerfold.readmodel.dao.operators import Operator, operator


async def signer_of(request: HttpRequest) -> str:
    authorization = header(request.scope["headers"], b"authorization") or b""
    client = str(request.scope.get("client_network"))
    return await backend_of(request).sign_in.signer(authorization.decode("latin-1"), client)


async def require_owner(request: HttpRequest, address: str) -> None:
    backend_of(request).sign_in.require_same(await signer_of(request), address)


async def require_owner_if_private(request: HttpRequest, address: str) -> None:
    """The address is in its canonical form."""
    if backend_of(request).settings.private_notifications:
        await require_owner(request, address)


async def operator_of(request: HttpRequest) -> Operator:
    backend, signer, ip_address = backend_of(request), await signer_of(request), str(request.scope.get("client_ip"))
    state, listed = await backend.states.fresh(), signer in backend.settings.operators
    if not (found := await operator(backend.database, state, signer, ip_address, listed=listed)):
        raise ApiError(403, "Only a DAO's admins and this server's operators may do this.")
    return found
