import asyncio
import base64
import re

import pytest
from stellar_sdk import StrKey

from ledgerfold.api.dao.users import signatures
from ledgerfold.api.dao.users.strikes import MOST_CLIENTS, Strikes
from tests.dao.signing import ANA, BO, DAO, Wallet, api_copy, authorization
from tests.indexing import until

ZEROS = "0" * 64
RAW = "NsrlWS7zJRUF00AEvBUdTbajcHbn63hcoFwGx+N1IH6riYouCo+I5xcBl0ySgpPejhfUIsCSPzKv76LjurE9BQ=="
SEP_53 = "nC+iewS6mNix9MXPQaJ/HUyysbmlaaj4jjlL7Ai/A56DmJveVzCtlvm5SP2Cg/cNZjBVMdum3wqXviAqCAKgCg=="


@pytest.fixture
async def api(database, database_url):
    async with api_copy(database_url, trusted_proxies=1) as api:
        yield api


async def attempt(api, headers, address=ANA.address, ip="192.0.2.1"):
    headers = headers | {"x-forwarded-for": ip}
    return await api.patch("/api/notifications/read-all", params={"address": address}, headers=headers)


async def status(api, headers, **options):
    return (await attempt(api, headers, **options)).status_code


@pytest.mark.parametrize("vector", [RAW, SEP_53])
def test_the_known_vectors_verify_for_their_own_text_only(vector):
    address, signature = "GCFIRY65OQE7DFP5KLNS2PF2LVZMUZYJX4OZIEQ36N2IQANUB5XVYOJR", signatures.decode(vector)
    assert signatures.verifies(address, f"{ZEROS}:{address}", signature)
    assert not signatures.verifies(address, f"{'1' * 64}:{address}", signature)


def test_a_signature_is_decoded_strictly():
    as_hex = base64.b64decode(RAW).hex()
    assert signatures.decode(as_hex) == signatures.decode(as_hex.upper()) == base64.b64decode(RAW)
    spare_bits, url_safe = RAW.replace("BQ==", "BR=="), RAW.replace("+", "-")
    wrong = [RAW[:-2], RAW + "=", RAW + "\n", " " + RAW, spare_bits, url_safe, RAW[4:], as_hex[2:], "0x" + as_hex]
    assert [signatures.decode(text) for text in wrong] == [None] * len(wrong)


async def test_sep_53_and_raw_signatures_pass_as_base64_or_hex(api):
    for options in [{}, {"raw": True}, {"encode": bytes.hex}, {"raw": True, "encode": bytes.hex}]:
        assert await status(api, ANA.header(await ANA.nonce(api), **options)) == 200


@pytest.mark.parametrize("key", [b"\1" + bytes(31), bytes(32), b"\xec" + b"\xff" * 30 + b"\x7f"])
def test_a_key_of_small_order_signs_nothing(key):
    # With R the base point and S = 1, the plain equation holds for at least one text in four.
    signature = b"\x58" + b"\x66" * 31 + b"\1" + bytes(31)
    assert not any(signatures.verifies(StrKey.encode_ed25519_public_key(key), str(n), signature) for n in range(64))


async def test_a_nonce_serves_one_request_across_all_copies(api, database_url):
    async with api_copy(database_url) as other:
        assert await status(other, ANA.header(await ANA.nonce(api))) == 200
        headers = ANA.header(await ANA.nonce(api))
        statuses = await asyncio.gather(*(status(copy, headers) for copy in [api, other] * 6))
    assert [each for each in statuses if each not in (401, 429)] == [200]


async def test_challenges_store_nothing_and_crowd_out_no_earlier_one(api, database):
    first = await api.get("/api/auth/challenge", params={"address": ANA.address.lower()})
    nonces = {await ANA.nonce(api) for _ in range(110)}
    assert len(nonces) == 110
    assert all(re.fullmatch("[0-9a-f]{64}", nonce) for nonce in nonces)
    assert await database.rows("select 1 from ledgerfold.spent_nonces") == []
    assert first.headers["cache-control"] == "no-store"
    assert await status(api, ANA.header(first.json()["nonce"])) == 200


async def test_only_a_nonce_that_we_issued_to_this_address_passes(api, database):
    own = await ANA.nonce(api)
    later_expiry, muxed = "ff" + own[2:], await Wallet(1, muxed_id=7).nonce(api)
    for n, nonce in enumerate([ZEROS, await BO.nonce(api), muxed, later_expiry, own.upper(), own + "00", "nonce"]):
        assert await status(api, ANA.header(nonce), ip=f"192.0.2.{n}") == 401
    await database.rows("update ledgerfold.nonce_secret set secret = default")  # as another deployment's would be
    assert await status(api, ANA.header(own), ip="192.0.2.99") == 401


async def test_an_expired_nonce_is_refused(api, database, database_url):
    async with api_copy(database_url, nonce_ttl=0.001) as hasty:
        nonce = await ANA.nonce(hasty)
    await until(lambda: database.rows("select 1 where now() > to_timestamp(%s)", [int(nonce[:12], 16) / 1000]))
    assert await status(api, ANA.header(nonce)) == 401


async def test_spent_nonces_are_swept_once_they_have_expired(api, database):
    await database.rows("insert into ledgerfold.spent_nonces values ('old', now() - interval '1 hour')")
    nonces = [await ANA.nonce(api), await ANA.nonce(api)]
    assert [await status(api, ANA.header(nonce)) for nonce in nonces] == [200, 200]
    query = "select encode(nonce, 'hex') from ledgerfold.spent_nonces"
    assert {nonce for (nonce,) in await database.rows(query)} == set(nonces)


async def test_a_stranger_s_failures_lock_nobody_out_and_spend_no_nonce(api):
    nonce = await ANA.nonce(api)
    forged = authorization(ANA.address, RAW, nonce)
    assert await status(api, forged) == 401

    async def slowed():
        return response if (response := await attempt(api, forged)).status_code == 429 else None

    response = await until(slowed)
    assert (response.json()["code"], int(response.headers["retry-after"]) > 0) == ("RATE_LIMITED", True)
    assert await status(api, forged, ip="192.0.2.2") == 401  # the address itself is in no back-off
    assert await status(api, ANA.header(nonce)) == 200  # from the stranger's own IP address
    assert await status(api, forged) == 401


def test_the_back_off_doubles_to_a_minute_and_ends_after_five_quiet_ones():
    now, waits = 0, []
    strikes = Strikes(lambda: now)
    for pause in [60] * 8 + [300]:
        now += pause
        assert strikes.failed("client") == 0
        waits.append(strikes.failed("client"))
    assert waits == [1, 2, 4, 8, 16, 32, 60, 60, 1]


def test_the_back_off_remembers_a_bounded_number_of_clients():
    strikes = Strikes(lambda: 0)
    for client in range(MOST_CLIENTS + 1):
        strikes.failed(str(client))
    assert (strikes.failed("1"), strikes.failed("0")) == (1, 0)


async def test_a_challenge_needs_an_address_that_can_sign(api):
    for address in ["", "G", ANA.address[:-1] + "A", "%00", "%ff", DAO]:
        code, _, message = await api.refusal(f"/api/auth/challenge?address={address}")
        assert (code, "cannot sign" in message) == (400, address == DAO)
    assert (await api.refusal("/api/auth/challenge"))[0] == 400


async def test_each_kind_of_failure_has_its_status_and_its_counter(api):
    good = ANA.header(await ANA.nonce(api))["authorization"]
    malformed = ["", good.lower(), good.replace(" ", "  "), good + ":more", good.rpartition(":")[0], b"\xff"]
    expected = [
        *(({"authorization": each}, 401) for each in malformed),
        (authorization(DAO, RAW, ZEROS), 400),
        (authorization(ANA.address, "abc", ZEROS), 401),
        (authorization(BO.address, RAW, ZEROS), 401),
        (authorization(ANA.address, RAW, ZEROS), 401),
        (BO.header(await BO.nonce(api)), 403),
    ]
    for n, (headers, code) in enumerate(expected):
        assert await status(api, headers, ip=f"192.0.2.{n}") == code
    assert (await api.json("/health"))["auth"] == {
        "challengesIssued": 2,
        "verificationsSucceeded": 1,
        "verificationsFailed": {
            "missingHeaders": 6,
            "unsupportedAddressType": 1,
            "malformedEncoding": 1,
            "invalidSignature": 1,
            "invalidNonce": 1,
            "addressMismatch": 1,
        },
    }
