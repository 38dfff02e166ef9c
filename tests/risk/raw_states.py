"""Small made-up raw states, as JSON values. Amounts are whole tokens and prices are dollars."""

import json
from fractions import Fraction

from ledgerfold.readmodel.risk.scoring import decode_state, score

NOW = 1_800_000_000


def units(amount, decimals):
    return str(int(Fraction(str(amount)) * 10**decimals))


def address(letter, kind="C"):
    return kind + letter * 55


def account(weights=(1, 1, 1), medium=2, high=2, idle=30, recent=0):
    signers = [{"key": f"key{index}", "weight": weight} for index, weight in enumerate(weights)]
    read = {"highThreshold": high, "signerCount": len(signers), "recentOps": recent, "activityWindowDays": 30}
    read |= {"mediumThreshold": medium, "signers": signers, "idleDays": idle}
    return {"address": address("A", "G"), "isContract": False, "account": read}


def contract(controller=None):
    return {"address": address("Z"), "isContract": True, "account": None, "controller": controller}


def reserve(supplied=1000, borrowed=0, price=1, age=0, cap=0.8, bounded=True):
    return {"supplied": supplied, "borrowed": borrowed, "price": price, "age": age, "cap": cap, "bounded": bounded}


def state(adapter, reserves, admin=None, oracle_admin=None):
    """Prices are fresh up to 300 s and dead from 900 s, and may move by 10%."""
    named = [each | {"asset": address(chr(ord("A") + index))} for index, each in enumerate(reserves)]
    shared = {"oracleId": address("O"), "fetchedAt": NOW, "admin": admin or account()}
    return {"blend": _blend, "kinetic": _kinetic}[adapter](named) | shared | {"oracleAdmin": oracle_admin or account()}


def scored(raw, methodology=2):
    adapter = "blend" if "poolId" in raw else "kinetic"
    return score(adapter, decode_state(adapter, json.dumps(raw)), methodology)


def _price(each, decimals):
    return None if each["price"] is None else {"value": units(each["price"], decimals), "timestamp": NOW - each["age"]}


def _blend(reserves):
    feed = {"index": 0, "address": address("F"), "resolution": 300, "decimals": 14}
    ratios = {"decimals": 7, "cFactor": "0", "lFactor": "0", "util": "0", "enabled": True}
    rates = {"bRate": units(1, 12), "dRate": units(1, 12)}
    return {
        "poolId": address("P"),
        "oracleDecimals": 7,
        "status": 1,
        "minCollateral": units(5, 7),
        "oracleConfig": {"maxAge": 900, "baseAssets": [], "oracles": [feed]},
        "reserves": [
            {
                "asset": each["asset"],
                "config": ratios | {"maxUtil": units(each["cap"], 7)},
                "data": rates | {"bSupply": units(each["supplied"], 7), "dSupply": units(each["borrowed"], 7)},
                "price": _price(each, 7),
                "priceConfig": {"upstreamAsset": f"Stellar:{each['asset']}", "oracleIndex": 0, "maxDev": 10}
                if each["bounded"]
                else None,
            }
            for each in reserves
        ],
    }


def _kinetic(reserves):
    feed = {"enabled": True, "maxAge": None, "source": "reflector", "feedId": None, "manualOverrideActive": False}
    return {
        "routerId": address("R"),
        "oraclePriceDecimals": 14,
        "paused": False,
        "oracleConfig": {
            "maxPriceChangeBps": 1000,
            "priceStalenessThreshold": 900,
            "priceCacheTtl": 300,
            "paused": False,
        },
        "reserves": [
            {
                "asset": each["asset"],
                "decimals": 7,
                "flags": {"active": True, "frozen": False, "borrowingEnabled": True, "paused": False},
                "suppliedRaw": units(each["supplied"], 7),
                "borrowedRaw": units(each["borrowed"], 7),
                "price": _price(each, 14),
                "priceConfig": feed | {"breakerBaseline": "1"} if each["bounded"] else None,
            }
            for each in reserves
        ],
    }
