"""Everyday token activity, which keeps the demo's chain alive."""

from collections import Counter
from dataclasses import dataclass, field
from random import Random

from stellar_sdk import Asset

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.chain import Chain
from ledgerfold.indexer.simulator.ledger import Stage

_STROOPS = 10**7
_MEMOS = ["rent", "invoice 1042", "payroll", "thank you", "café ☕"]
_WEIGHTS = {"transfer": 55, "memo": 17, "mint": 9, "approve": 9, "burn": 6, "clawback": 4}


@dataclass
class Token:
    code: str
    contract: str
    asset: str | None
    """The last topic of an asset contract's events. A custom token has none."""
    balances: Counter[str] = field(default_factory=Counter)


class TokenActivity:
    """Lumens, two issued assets and a custom token, among accounts that never spend more than they hold."""

    def __init__(self, chain: Chain, *, accounts: int = 40, seed: int = 0) -> None:
        self.chain = chain
        self.accounts = [xdr.account(number) for number in range(accounts)]
        self._random = Random(seed)
        issuer = xdr.account(-1)
        self.native = self._asset(Asset.native(), "native")
        self.native.balances.update(dict.fromkeys(self.accounts, 10_000 * _STROOPS))
        issued = [self._asset(Asset(code, issuer), f"{code}:{issuer}") for code in ("USDX", "EURX")]
        self.tokens = [self.native, *issued, Token("FOLD", xdr.contract(-1), None)]

    @property
    def contracts(self) -> list[str]:
        return [token.contract for token in self.tokens]

    def add_ledger(self, transactions: int | None = None) -> None:
        """Add a ledger's worth of transactions to the open ledger. The caller closes it."""
        for _ in range(self._random.randint(4, 16) if transactions is None else transactions):
            self._transact()

    def _asset(self, asset: Asset, name: str) -> Token:
        token = Token(asset.code, asset.contract_id(self.chain.passphrase), name)
        self.chain.state.deploy_asset(token.contract)
        return token

    def _transact(self) -> None:
        # A few accounts do most of the trade, as on a real network.
        actor = self.accounts[int(len(self.accounts) * self._random.random() ** 2)]
        fee = self._random.choice([100, 100, 200, self._random.randint(20_000, 90_000)])
        if self.native.balances[actor] < fee:
            return
        successful = self._random.random() > 0.08
        self._charge(actor, fee, Stage.BEFORE, successful)
        if successful:
            self._act(self._random.choice(self.tokens), actor)
        if fee > 200:
            self._charge(actor, -self._random.randint(1, fee // 2), Stage.AFTER_ALL, successful)

    def _charge(self, payer: str, amount: int, stage: Stage, successful: bool) -> None:
        self.native.balances[payer] -= amount
        self.chain.charge_fee(self.native.contract, payer, amount, stage=stage, successful=successful)

    def _act(self, token: Token, actor: str) -> None:
        random = self._random
        other = random.choice([account for account in self.accounts if account != actor])
        [action] = random.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
        amount = int(token.balances[actor] * random.uniform(0.001, 0.2))
        if token is self.native:  # lumens have no issuer
            action = action if action in ("memo", "approve") else "transfer"
        elif not amount:
            action = "mint"

        match action:
            case "mint":
                amount = random.randint(100, 5000) * _STROOPS
                token.balances[actor] += amount
                self._emit(token, action, [actor], xdr.i128(amount))
            case "burn" | "clawback":
                token.balances[actor] -= amount
                self._emit(token, action, [actor], xdr.i128(amount))
            case "approve":
                allowance = xdr.vec(xdr.i128(amount), xdr.u32(self.chain.latest + 17_280))
                self._emit(token, action, [actor, other], allowance)
            case _:
                token.balances.update({actor: -amount, other: amount})
                value = xdr.i128(amount)
                if action == "memo":
                    memo = random.choice([xdr.string(random.choice(_MEMOS)), xdr.u64(random.getrandbits(40))])
                    value = xdr.struct(amount=value, to_muxed_id=memo)
                self._emit(token, "transfer", [actor, other], value)

    def _emit(self, token: Token, name: str, parties: list[str], value: bytes) -> None:
        asset = [xdr.string(token.asset)] if token.asset else []
        self.chain.emit(token.contract, [xdr.symbol(name), *map(xdr.address, parties), *asset], value)
