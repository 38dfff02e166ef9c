"""The `token` projection: SEP-41 tokens and Stellar asset contracts."""

from ledgerfold.readmodel.token.handlers import token

__all__ = ["token"]
