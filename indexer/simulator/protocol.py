"""JSON-RPC errors and parameters, as the real server treats them."""

from typing import Any, TypeVar

import msgspec

INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL = -32603
PARSE_ERROR = -32700

Params = TypeVar("Params")


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: str | None = None) -> None:
        super().__init__(message)
        self.body = {"code": code, "message": message} | ({"data": data} if data else {})


def malformed(detail: object) -> RpcError:
    return RpcError(INVALID_PARAMS, "invalid parameters", str(detail))


def parse(params: Any, shape: type[Params]) -> Params:
    try:
        return msgspec.convert(_without_nulls({} if params is None else params), shape)
    except msgspec.ValidationError as error:
        raise malformed(error) from error


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value
