"""Refusing a request that lacks the key for a route."""

from ledgerfold.api.asgi import header
from ledgerfold.api.backend import HttpRequest, backend_of
from ledgerfold.api.errors import ApiError
from ledgerfold.api.keys import Key, Scope, bearer_token, find_key


def require_key(request: HttpRequest, scope: Scope) -> Key:
    """A route calls this first, so that a stranger learns nothing from a 400 or a 404."""
    if not (token := bearer_token(header(request.scope["headers"], b"authorization"))):
        raise _refusal(401, f"Send Authorization: Bearer <key>, with a key that has the scope {scope}.", "Bearer")
    if not (key := find_key(backend_of(request).settings.keys, token)):
        raise _refusal(401, "This key is not one of the server's API_KEYS.", 'Bearer error="invalid_token"')
    if scope not in key.scopes:
        raise _refusal(403, f"This key lacks the scope {scope}.", f'Bearer error="insufficient_scope", scope="{scope}"')
    return key


def _refusal(status: int, message: str, challenge: str) -> ApiError:
    return ApiError(status, message, headers={"www-authenticate": challenge})
