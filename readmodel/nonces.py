"""Sign-in nonces. Each proves by itself that we issued it, so asking for one stores nothing and crowds out nobody.

One is 6 bytes of expiry in Unix milliseconds, 10 random bytes, and 16 bytes of a MAC over those and the address.
The secret and the clock are the database's, so that all API copies agree.
"""

import hmac
import re
import secrets

from ledgerfold.schema.database import Database

PATTERN = "[0-9a-f]{64}"
_EXPIRY, _RANDOM, _MAC = 6, 10, 16


async def issue(database: Database, address: str, seconds: float) -> str:
    [(secret, now)] = await database.rows("select secret, now() from ledgerfold.nonce_secret")
    expiry = round((now.timestamp() + seconds) * 1000)
    return _sealed(secret, expiry.to_bytes(_EXPIRY) + secrets.token_bytes(_RANDOM), address).hex()


async def spend(database: Database, address: str, text: str) -> bool:
    """Whether it was issued to this address, and is unexpired and unspent. Of those who race, one is told yes."""
    if not re.fullmatch(PATTERN, text):
        return False
    nonce = bytes.fromhex(text)
    [(secret,)] = await database.rows("select secret from ledgerfold.nonce_secret")
    if not hmac.compare_digest(nonce, _sealed(secret, nonce[:-_MAC], address)):
        return False
    return await mark_spent(database, nonce, int.from_bytes(nonce[:_EXPIRY]) / 1000)


async def mark_spent(database: Database, nonce: bytes, expiry: float) -> bool:
    """Until `expiry`, in Unix seconds. False if that has passed, or if it is spent already."""
    # A row outlasts its nonce by a minute, so that no statement which found the nonce unexpired can miss the row.
    spent = await database.rows(
        """with swept as (
               delete from ledgerfold.spent_nonces where nonce = any(array(
                   select nonce from ledgerfold.spent_nonces where expires_at < now() - interval '1 minute'
                   order by expires_at limit 100 for update skip locked))
           )
           insert into ledgerfold.spent_nonces
           select %s, expires_at from to_timestamp(%s) expires_at where expires_at > now()
           on conflict do nothing returning 1""",
        [nonce, expiry],
    )
    return bool(spent)


async def is_spent(database: Database, nonce: bytes) -> bool:
    return bool(await database.rows("select 1 from ledgerfold.spent_nonces where nonce = %s", [nonce]))


def _sealed(secret: bytes, head: bytes, address: str) -> bytes:
    return head + hmac.digest(secret, head + address.encode(), "sha256")[:_MAC]
