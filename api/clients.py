"""Who is asking, as far as an address can tell."""

from functools import lru_cache
from ipaddress import IPv6Address, IPv6Network, ip_address
from typing import Any, NamedTuple

from ledgerfold.api.asgi import header


class Client(NamedTuple):
    ip: str
    network: str  # what limits are counted by: one IPv6 subscriber has a whole /64


def client_of(scope: dict[str, Any], trusted_proxies: int) -> Client:
    """Each proxy appends the address that it saw. Entries further left are whatever the client chose to send."""
    peer = scope["client"][0]
    if trusted_proxies:
        forwarded = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for")
        forwarded = forwarded or header(scope["headers"], b"x-real-ip") or b""
        if client := _parse(forwarded.split(b",")[-trusted_proxies:][0].strip()[:64].decode("latin-1")):
            return client
    return _parse(peer) or Client(peer, peer)


@lru_cache(maxsize=4096)
def _parse(text: str) -> Client | None:
    """Some proxies add a port, as in `192.0.2.1:443` and `[2001:db8::1]:443`."""
    host = text[1:].partition("]")[0] if text.startswith("[") else text
    try:
        address = ip_address(host.partition(":")[0] if host.count(":") == 1 else host.partition("%")[0])
    except ValueError:
        return None
    if isinstance(address, IPv6Address):
        if not address.ipv4_mapped:
            return Client(str(address), str(IPv6Network((address, 64), strict=False)))
        address = address.ipv4_mapped
    return Client(str(address), str(address))
