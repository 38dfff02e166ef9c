"""The everyday life of a DAO: seeded members try calls, and the contract refuses those that break its rules."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from random import Random
from typing import TypeVar

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.chain import Chain
from ledgerfold.indexer.simulator.dao import administration, lending, membership, proposals
from ledgerfold.indexer.simulator.dao.contract import Contract, Refused, require
from ledgerfold.indexer.simulator.dao.storage import BASIS, Loan, LoanProposal, Policy, Proposal, TreasuryProposal
from ledgerfold.schema.errors import LedgerfoldError

T = TypeVar("T")

# How often each move is tried. A move is the method of that name, after an underscore.
EVERYTHING: Mapping[str, float] = {
    "join": 5, "leave": 1.5, "stake": 4, "delegate": 0.5, "register_name": 1.5, "claim": 3,
    "request_loan": 4, "edit": 2, "vote_on_loans": 36, "propose_withdrawal": 2, "vote_on_withdrawal": 30,
    "cancel": 1.5, "expire": 3, "disburse": 1, "attach_document": 1, "donate": 0.5,
    "repay": 4, "mark_defaulted": 2, "extend": 30,
    "change_roles": 1, "change_rules": 1.5, "change_tokens": 1.5, "maintain": 0.5,
}  # fmt: skip

_MOST_VOTES_NEEDED = 12  # so that a large DAO still decides things
_TALKED_OF, _REMEMBERED = 6, 100  # of the newest open proposals: those that get votes, and any call at all
_NAMES = ["ada", "bo", "chidi", "dalia", "émile", "farah", "goro", "hana"]


class DaoActivity:
    """Deploys a DAO in the open ledger, where all but two of its members join. `dao` is the contract's storage."""

    def __init__(
        self,
        chain: Chain,
        contract: str,
        generation: int = 4,
        members: int = 9,
        *,
        seed: int = 0,
        tokens: Sequence[str] = (),
        policy: Policy | None = None,
        moves: Mapping[str, float] = EVERYTHING,
    ) -> None:
        """The first of `tokens` is the base token, and g4 comes to allow the others."""
        if members < 1:
            raise LedgerfoldError(f"A DAO needs 1 or more members, not {members}.")
        self.accounts = [xdr.account(number) for number in range(members)]
        self._random = Random(seed)
        self._moves, self._odds = [getattr(self, f"_{name}") for name in moves], list(accumulate(moves.values()))
        base, *self._other_tokens = tokens or [xdr.contract(-2), xdr.contract(-3)]
        self._threshold = min(6_600, BASIS * _MOST_VOTES_NEEDED // members + 1)
        policy = replace(policy or Policy(), treasury_threshold=self._threshold)
        self._editing_period = policy.editing_period
        self.dao = Contract(
            chain, contract, generation, admin=self.accounts[0], token=base, threshold=self._threshold, policy=policy
        )
        self._requests: list[LoanProposal] = []
        self._withdrawals: list[TreasuryProposal] = []
        self._waiting: list[Proposal] = []
        self._loans: list[Loan] = []
        for account in self.accounts[: max(members - 2, 1)]:
            membership.join(self.dao, account)

    def add_ledger(self, moves: int | None = None, *, at: int | None = None) -> None:
        """Add a ledger's worth of calls to the open ledger. The caller closes it, at the Unix time `at` if given."""
        self.dao.closes_at = at
        for _ in range(self._random.randint(16, 40) if moves is None else moves):
            self.move()

    def move(self) -> None:
        """Try one move, which may be refused."""
        [move] = self._random.choices(self._moves, cum_weights=self._odds)
        with suppress(Refused):
            move()

    def _one_of(self, things: Sequence[T]) -> T:
        require(things, "there is nothing to act on")
        return things[int(len(things) * self._random.random())]

    def _someone(self) -> str:
        return self._one_of(self.accounts)

    def _chance(self, odds: float) -> bool:
        return self._random.random() < odds

    def _supports(self, number: int) -> bool:
        """Every third proposal is unpopular."""
        return self._chance(0.05 if number % 3 == 2 else 0.85)

    def _amount(self, asset: str, most_fees: int = 10) -> int:
        """Now and then most of the treasury, so that others have to wait for funds."""
        most = min(self.dao.treasury[asset], self.dao.membership_fee * (most_fees if self._chance(0.5) else 1))
        return int(most * self._random.uniform(0.5, 0.9))

    def _open_proposal(self) -> Proposal:
        return self._one_of(self._requests) if self._chance(0.5) else self._one_of(self._withdrawals)

    def _follow(self, proposal: Proposal) -> None:
        """Keeps the lists to what can still be acted on, so that a move costs the same in a long history."""
        for listed in (self._requests, self._withdrawals):
            if proposal.status != "pending" and proposal in listed:
                listed.remove(proposal)  # type: ignore[arg-type]
        if proposal.status == "approved_pending_disbursement":
            self._waiting.append(proposal)
        elif proposal.status == "approved":
            self._loans.append(next(loan for loan in reversed(self.dao.loans.values()) if loan.proposal is proposal))

    def _join(self) -> None:
        membership.join(self.dao, self._someone())

    def _leave(self) -> None:
        membership.leave(self.dao, self._someone())

    def _stake(self) -> None:
        """Mostly small amounts, where the weight still varies."""
        who = self._someone()
        if self.dao.stakes[who] and self._chance(0.5):
            membership.stake(self.dao, who, -self._random.randint(1, self.dao.stakes[who]))
        else:
            membership.stake(self.dao, who, self._random.randint(1, self._one_of([150, 150, 500, 3_000])))

    def _delegate(self) -> None:
        """Only a third ever do: it cannot be revoked, and in time nobody's vote would count."""
        membership.delegate(self.dao, self._one_of(self.accounts[::3]), self._someone())

    def _register_name(self) -> None:
        membership.register_name(self.dao, self._someone(), f"{self._one_of(_NAMES)}{self._random.randrange(1000)}")

    def _claim(self) -> None:
        membership.claim(self.dao, self._someone(), self._one_of(self.dao.assets))

    def _donate(self) -> None:
        """A plain token transfer, of which the DAO publishes nothing."""
        self.dao.treasury[self._one_of(self.dao.assets)] += self.dao.membership_fee

    def _request_loan(self) -> None:
        asset = self._one_of(self.dao.assets)
        self._requests.append(proposals.request_loan(self.dao, self._someone(), self._amount(asset), asset))
        del self._requests[:-_REMEMBERED]

    def _edit(self) -> None:
        proposal = self._one_of(self._requests)
        proposals.edit(self.dao, proposal, self._amount(proposal.asset))

    def _vote_on_loans(self) -> None:
        chosen = [self._one_of(self._requests[-_TALKED_OF:]) for _ in range(3 if self._chance(0.1) else 1)]
        votes = {proposal: self._supports(proposal.id) for proposal in chosen}
        proposals.vote_on_loans(self.dao, self._someone(), votes)
        for proposal in votes:
            self._follow(proposal)

    def _propose_withdrawal(self) -> None:
        asset, payee = self._one_of(self.dao.assets), self._one_of([self._someone(), xdr.contract(-4)])
        amount, private = self._amount(asset, most_fees=1_000), self._chance(0.4)
        self._withdrawals.append(proposals.propose_withdrawal(self.dao, self._someone(), amount, asset, payee, private))
        del self._withdrawals[:-_REMEMBERED]

    def _vote_on_withdrawal(self) -> None:
        proposal = self._one_of(self._withdrawals[-_TALKED_OF:])
        if not proposal.private:
            proposals.vote_on_withdrawal(self.dao, proposal, self._someone(), self._supports(proposal.id))
        elif proposal.commitments and self._chance(0.5):
            proposals.reveal(self.dao, proposal, self._one_of(list(proposal.commitments)))
        else:
            proposals.commit(self.dao, proposal, self._someone(), self._supports(proposal.id))
        self._follow(proposal)

    def _cancel(self) -> None:
        proposals.cancel(self.dao, proposal := self._open_proposal())
        self._follow(proposal)

    def _expire(self) -> None:
        proposals.expire(self.dao, proposal := self._open_proposal())
        self._follow(proposal)

    def _disburse(self) -> None:
        """After a gift that makes up what is lacking."""
        proposal = self._one_of(self._waiting)
        self.dao.treasury[proposal.asset] = max(self.dao.treasury[proposal.asset], proposal.amount)
        proposals.disburse(self.dao, proposal)
        self._waiting.remove(proposal)
        self._follow(proposal)

    def _attach_document(self) -> None:
        proposals.attach_document(self.dao, self._open_proposal(), self._someone())

    def _repay(self) -> None:
        loan = self._one_of(self._loans)
        require(self.dao.generation == 1 or loan.id % 7 != 1, "this borrower never pays")
        part = 1 + int(loan.outstanding * self._random.random() ** 3)  # often less than the interest
        lending.repay(self.dao, loan, part if self._chance(0.5) else None)
        if loan.status != "active":
            self._loans.remove(loan)

    def _mark_defaulted(self) -> None:
        lending.mark_defaulted(self.dao, loan := self._one_of(self._loans))
        self._loans.remove(loan)

    def _extend(self) -> None:
        loan = self._one_of(self._loans)
        if loan.extension:
            lending.vote_on_extension(self.dao, loan, self._someone(), self._supports(loan.id + 1))
        elif self._chance(0.3):
            lending.request_extension(self.dao, loan, self.dao.policy.max_loan_duration // 2)

    def _change_roles(self) -> None:
        dao = self.dao
        if self._chance(0.5):
            if len(dao.admins) > 1:
                administration.remove_admin(dao, dao.admins[-1])
            else:
                administration.add_admin(dao, self._someone())
        elif dao.pauser and self._chance(0.7):
            administration.revoke_pauser(dao)
        else:
            administration.set_pauser(dao, self._someone())

    def _change_rules(self) -> None:
        dao, random = self.dao, self._random
        if dao.proposed_policy:
            (administration.cancel_policy if self._chance(0.3) else administration.adopt_policy)(dao)
        elif self._chance(0.3):
            administration.set_threshold(dao, self._threshold + random.randint(0, self._threshold // 4))
        else:
            penalty, editing = random.randint(1, 2_500), self._editing_period * random.randint(2, 4) // 3
            administration.propose_policy(dao, replace(dao.policy, default_penalty_bps=penalty, editing_period=editing))

    def _change_tokens(self) -> None:
        dao, token = self.dao, self._one_of(self._other_tokens)
        proposed = [each for each, _ in dao.proposed_tokens]
        if token not in proposed:
            administration.propose_token(dao, token)
        elif token not in dao.assets:
            administration.add_token(dao, proposed.index(token))
            dao.treasury[token] += 3 * dao.membership_fee
        elif self._chance(0.2):
            administration.remove_token(dao, proposed.index(token))

    def _maintain(self) -> None:
        administration.set_paused(self.dao, True)
        administration.set_paused(self.dao, False)
        administration.bump_ttl(self.dao)
