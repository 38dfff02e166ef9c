"""Proof that a request comes from the holder of an account's key."""

import asyncio
import math
import re

from msgspec import Struct, field

from ledgerfold.api.dao.forms import account
from ledgerfold.api.dao.users import signatures
from ledgerfold.api.dao.users.strikes import Strikes
from ledgerfold.api.errors import ApiError
from ledgerfold.api.settings import ApiSettings
from ledgerfold.readmodel import nonces
from ledgerfold.schema.database import Database

_HEADER = re.compile(r"StellarSignature ([^:\s]+):([^:]+):([^:]+)")
_SCHEME = {"www-authenticate": "StellarSignature"}


class FailedVerifications(Struct, rename="camel"):
    missing_headers: int = 0
    invalid_nonce: int = 0
    invalid_signature: int = 0
    address_mismatch: int = 0
    malformed_encoding: int = 0
    unsupported_address_type: int = 0


class AuthCounters(Struct, rename="camel"):
    """Since this process started."""

    challenges_issued: int = 0
    verifications_succeeded: int = 0
    verifications_failed: FailedVerifications = field(default_factory=FailedVerifications)


class SignIn:
    def __init__(self, database: Database, settings: ApiSettings) -> None:
        self._database, self._nonce_ttl = database, settings.nonce_ttl
        self._strikes = Strikes()
        self.counters = AuthCounters()

    async def challenge(self, address: str) -> str:
        _account_of(address)
        nonce = await nonces.issue(self._database, address.upper(), self._nonce_ttl)
        self.counters.challenges_issued += 1
        return nonce

    async def signer(self, authorization: str, client: str) -> str:
        """The G… account that signed this Authorization header. Its nonce is spent only if the signature holds."""
        failed = self.counters.verifications_failed
        if not (parts := _HEADER.fullmatch(authorization)):
            failed.missing_headers += 1
            raise ApiError(401, "Send Authorization: StellarSignature <address>:<signature>:<nonce>.", headers=_SCHEME)
        address, encoded, nonce = parts.groups()
        try:
            signer = _account_of(address)
        except ApiError:
            failed.unsupported_address_type += 1
            raise
        if not (signature := signatures.decode(encoded)):
            failed.malformed_encoding += 1
            raise self._refusal(client, "The signature must be 64 bytes, in base64 or hex.")
        if not await asyncio.to_thread(signatures.verifies, signer, f"{nonce}:{address}", signature):
            failed.invalid_signature += 1
            raise self._refusal(client, "The signature is not this account's signature of <nonce>:<address>.")
        if not await nonces.spend(self._database, address.upper(), nonce):
            failed.invalid_nonce += 1
            raise self._refusal(client, "The nonce is expired, used, or not for this address. Ask for a new challenge.")
        self._strikes.succeeded(client)
        self.counters.verifications_succeeded += 1
        return signer

    def require_same(self, signer: str, owner: str) -> None:
        if signer != owner:
            self.counters.verifications_failed.address_mismatch += 1
            raise ApiError(403, "This belongs to another address than the one that signed.")

    def _refusal(self, client: str, reason: str) -> ApiError:
        """Only a request that has failed meets the back-off, so nobody locks out those who share their IP address."""
        if left := self._strikes.failed(client):
            return ApiError(429, f"Too many failed sign-ins. {reason}", headers={"retry-after": str(math.ceil(left))})
        return ApiError(401, reason, headers=_SCHEME)


def _account_of(address: str) -> str:
    try:
        found = account(address)
    except ValueError:
        raise ApiError(400, "address must be a G… or M… address, with a right checksum.") from None
    if not found.startswith("G"):
        raise ApiError(400, "A contract account cannot sign. Use a G… or M… address.")
    return found
