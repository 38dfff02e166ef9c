"""Wallets, and two small DAOs for them to sign in to."""

import base64
from contextlib import asynccontextmanager

from stellar_sdk import Keypair, MuxedAccount

from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel.dao import dao
from tests.api.serving import serving

DAO, OTHER_DAO = xdr.contract(11), xdr.contract(12)


class Wallet:
    """Signs as Freighter does, unless told otherwise."""

    def __init__(self, seed, muxed_id=None):
        self.key = Keypair.from_raw_ed25519_seed(bytes([seed]) * 32)
        self.address = MuxedAccount(self.key.public_key, muxed_id).universal_account_id

    def header(self, nonce, *, raw=False, encode=lambda signature: base64.b64encode(signature).decode()):
        signature = (self.key.sign if raw else self.key.sign_message)(f"{nonce}:{self.address}".encode())
        return authorization(self.address, encode(signature), nonce)

    async def nonce(self, api):
        return (await api.json("/api/auth/challenge", address=self.address))["nonce"]

    async def send(self, api, method, path, headers=None, **options):
        return await api.request(method, path, headers=self.header(await self.nonce(api)) | (headers or {}), **options)


def authorization(address, signature, nonce):
    return {"authorization": f"StellarSignature {address}:{signature}:{nonce}"}


ANA, BO, CY, STRANGER = map(Wallet, range(1, 5))


@asynccontextmanager
async def api_copy(conninfo, **settings):
    async with serving(conninfo, [dao], **{"rate_limit": 10_000, "rate_limit_events": 10_000} | settings) as api:
        await api.until_migrated()
        yield api


async def index_daos(indexer):
    indexer.projections = [dao]
    indexer.chain.close()
    await indexer.watch({DAO: ["dao"], OTHER_DAO: ["dao"]})
    await indexer.catch_up()


def publish(chain, symbol, value, contract=DAO):
    return chain.emit(contract, [xdr.symbol(symbol)], value)


def join(chain, address, contract=DAO):
    return publish(chain, "joined", xdr.vec(xdr.address(address), xdr.i128(100)), contract)
