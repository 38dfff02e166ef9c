"""Sign-in, and the routes that need it: a member's notifications and an operator's actions."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["HANDLERS", "OPERATIONS"]

if TYPE_CHECKING:
    from ledgerfold.api.dao.users.routes import HANDLERS, OPERATIONS
else:

    def __getattr__(name: str) -> object:
        """The routes import the backend, which imports `sign_in` from here. So they load when first asked for."""
        if name not in __all__:
            raise AttributeError(name)
        return getattr(import_module(f"{__name__}.routes"), name)
