from litestar.handlers import HTTPRouteHandler

from ledgerfold.api.openapi import Operation

HANDLERS: list[HTTPRouteHandler] = []
OPERATIONS: list[Operation] = []
