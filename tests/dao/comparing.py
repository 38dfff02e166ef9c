"""Compares the `dao` tables with the storage of the contract's model."""

from collections import Counter, defaultdict

from ledgerfold.readmodel.dao import tables

ADMIN_SYMBOLS = {"init", "admin_add", "admin_rem", "threshold", "policy", "paused", "unpaused", "pol_prop", "pol_canc"}
ADMIN_SYMBOLS |= {"pset", "prev", "tok_prop", "tok_add", "tok_rem"}
NOTIFYING_SYMBOLS = {"joined", "exited", "claimed", "clm_ast", "committed", "tre_wait", "tre_rej", "tre_exec"}
NOTIFYING_SYMBOLS |= {
    "ext_appr",
    "ext_rej",
    *(f"loan_{each}" for each in ("req", "wait", "rej", "exp", "appr", "rpy", "dflt")),
}


def assert_agrees(folded, dao):
    """A value may differ from the contract's only where its row says that it is not exact."""
    assert folded.failed_checks == {}
    _members(folded, dao)
    _proposals(folded, dao)
    _loans(folded, dao)
    _totals(folded, dao)
    _history(folded, dao)


def _has(row, **expected):
    actual = {name: getattr(row, name) for name in expected}
    assert actual == expected, f"{row} should have {expected}"


def _members(folded, dao):
    members = folded.table(tables.Member)
    assert members.keys() == dao.members.keys()
    for address, stored in dao.members.items():
        _has(
            members[address],
            joined_ledger=stored.joined_ledger,
            contribution=stored.contribution,
            exited=not stored.active,
            exit_share=stored.exit_share,
            exited_ledger=stored.exited_ledger,
            has_active_loan=stored.has_active_loan,
            stake=dao.stakes[address],
            name=dao.names.get(address),
            delegate=dao.delegates.get(address),
            pending_claimed=dao.claimed[address],
            defaults_count=dao.defaults[address],
        )
        for asset in dao.yield_accumulators:
            assert folded.pending_yield(address, asset) == dao.pending_yield(address, asset)
    assert {row.address: row.name for row in folded.rows(tables.Name)} == dao.names
    assert Counter({pool.asset: pool.carry for pool in folded.rows(tables.YieldPool)}) == dao.yield_remainders


def _proposals(folded, dao):
    requests, withdrawals = folded.rows(tables.LoanProposal), folded.rows(tables.TreasuryProposal)
    for row, stored in zip(requests + withdrawals, dao.loan_proposals + dao.treasury_proposals, strict=True):
        if row.maybe_cancelled:
            pair = {dao.loan_proposals[row.id].status, dao.treasury_proposals[row.id].status}
            assert pair == {"pending", "cancelled"}
        if isinstance(row, tables.LoanProposal):
            _has(row, borrower=stored.proposer, total_repayment=stored.total_repayment)
        else:
            _has(row, destination=stored.destination, private=stored.private, executed_ledger=stored.executed_ledger)
        _has(
            row,
            id=stored.id,
            amount=stored.amount,
            asset=stored.asset,
            status="pending" if row.maybe_cancelled else stored.status,
            votes_for=stored.for_votes,
            votes_against=stored.against_votes,
            voter_count=len(stored.voters),
            created_ledger=stored.created_ledger,
        )


def _loans(folded, dao):
    loans = folded.table(tables.Loan)
    assert loans.keys() == dao.loans.keys()
    for number, stored in dao.loans.items():
        row, proposal = loans[number], stored.proposal
        _has(
            row,
            proposal_id=proposal.id,
            borrower=proposal.proposer,
            asset=proposal.asset,
            amount=proposal.amount,
            status=stored.status,
            approved_ledger=stored.approved_ledger,
            repaid_ledger=stored.ended_ledger if stored.status == "repaid" else None,
            defaulted_ledger=stored.ended_ledger if stored.status == "defaulted" else None,
        )
        assert (row.due_time and row.due_time.timestamp()) == (stored.due_time if dao.generation == 4 else None)
        if row.total_is == "provisional":
            assert not stored.amount_repaid
            _has(row, total_repayment=proposal.total_repayment, outstanding=proposal.total_repayment)
        else:
            _has(row, outstanding=stored.outstanding)
        if row.total_is == "exact":
            _has(row, total_repayment=stored.total_repayment, late_penalty=stored.principal - proposal.amount)


def _totals(folded, dao):
    sums, loans = defaultdict(Counter), folded.table(tables.Loan)
    for asset, amount in dao.distributions:
        sums[asset]["interest_collected"] += amount
    for loan in dao.loans.values():
        total, amount = sums[loan.proposal.asset], loan.proposal.amount
        total.update(principal_lent=amount, loans_originated=1)
        if loan.status == "repaid":
            total.update(principal_repaid=amount)
        elif loan.status == "defaulted" and loans[loan.id].total_is == "provisional":
            total.update(value_defaulted=loan.proposal.total_repayment, defaults_count=1, inexact_defaults=1)
        elif loan.status == "defaulted":
            total.update(value_defaulted=loan.outstanding, defaults_count=1)
    assert folded.table(tables.Totals).keys() == sums.keys()
    for asset, total in sums.items():
        _has(
            folded.table(tables.Totals)[asset], **{name: total[name] for name in tables.Totals.__struct_fields__[1:-2]}
        )
        days = [day for day in folded.rows(tables.DailyLoanStats) if day.asset == asset]
        for name in tables.DailyLoanStats.__struct_fields__[2:-2]:
            assert sum(getattr(day, name) for day in days) == total[name], name
    statuses = Counter(loan.status for loan in dao.loans.values())
    _has(
        folded.state,
        base_token=dao.token,
        total_members=len(dao.members),
        active_members=dao.active_members,
        total_staked=dao.stakes.total(),
        total_contribution=dao.total_contribution,
        loan_proposals=len(dao.loan_proposals),
        treasury_proposals=len(dao.treasury_proposals),
        loans=len(dao.loans),
        active_loans=statuses["active"],
        defaulted_loans=statuses["defaulted"],
    )


def _history(folded, dao):
    assert [(row.asset, row.amount) for row in folded.rows(tables.InterestDistribution)] == dao.distributions
    assert [(row.kind.title(), row.proposal_id, row.caller) for row in folded.rows(tables.Document)] == dao.documents
    assert set(folded.table(tables.Admin)) == set(dao.admins)
    logged = Counter(row.symbol for row in folded.rows(tables.AdminLogEntry))
    assert logged == Counter({symbol: dao.published[symbol] for symbol in ADMIN_SYMBOLS})
    assert len(folded.table(tables.Notification)) == sum(dao.published[symbol] for symbol in NOTIFYING_SYMBOLS)
