"""Events written by hand, for what the contract's model never publishes."""

from ledgerfold.indexer.simulator import xdr

CONTRACT = xdr.contract(0)

_ENCODERS = {bool: xdr.boolean, int: xdr.i128, str: xdr.address, bytes: bytes}


def emit(chain, symbol, *fields, contract=CONTRACT, **options):
    """Its data is a vec of the fields. An int is an i128, a str is an address, and bytes are XDR already."""
    value = xdr.vec(*(_ENCODERS[type(field)](field) for field in fields))
    return chain.emit(contract, [xdr.symbol(symbol)], value, **options)
