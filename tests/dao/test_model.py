"""The fold against an independent model of the contract."""

import asyncio
import pickle

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ledgerfold.indexer.simulator import Chain, xdr
from ledgerfold.indexer.simulator.dao import EVERYTHING, DaoActivity, DaoHistory, Policy, Refused, membership
from ledgerfold.readmodel import fold
from ledgerfold.readmodel.dao import dao, tables
from tests.dao.comparing import assert_agrees
from tests.dao.folding import CONTRACT, Folded, Stored

KINDS_OF_EVENT = {1: 25, 2: 27, 3: 31, 4: 51}

policies = st.builds(
    Policy,
    membership_contribution=st.sampled_from([1_000, 37, 10**10, 10**30]),
    editing_period=st.sampled_from([5, 15, 40]),
    max_loan_duration=st.sampled_from([5, 20, 60]),
    default_grace_period=st.sampled_from([10, 60]),
    min_interest_rate=st.sampled_from([500, 0]),
)
# Leaving some moves out and favouring others reaches states that an even mix seldom does.
mixes = st.fixed_dictionaries(
    {name: st.sampled_from([odds, odds, 4 * odds, odds / 8]) for name, odds in EVERYTHING.items()}
)


def interest_was_doubled(loan):
    return loan.total_repayment - loan.principal == 2 * (loan.proposal.total_repayment - loan.principal) > 0


def play(activity, ledgers):
    for _ in range(ledgers):
        activity.add_ledger()
        activity.dao.chain.close()


@pytest.mark.parametrize("generation", KINDS_OF_EVENT)
def test_fold_equals_the_contracts_storage(generation):
    # A history comes from a seed, so shrinking would take minutes and make it no simpler.
    @settings(max_examples=150 if generation == 4 else 50, phases=[Phase.generate])
    @given(seed=st.integers(0, 2**32), members=st.integers(1, 10), policy=policies, moves=mixes)
    def holds(seed, members, policy, moves):
        asyncio.run(compare(DaoActivity(Chain(), CONTRACT, generation, members, seed=seed, policy=policy, moves=moves)))

    async def compare(activity):
        folded = Folded()
        for _ in range(12):
            play(activity, 5)
            await folded.catch_up(activity.dao.chain)
            if generation == 3 and folded.state.repayment_field == "paid":  # the one case that needs a setting
                assert any(map(interest_was_doubled, activity.dao.loans.values()))
                folded = await Folded(repayment_field="owed").catch_up(activity.dao.chain)
            assert folded.quarantine == []
            assert_agrees(folded, activity.dao)

    holds()


async def test_two_deployments_in_postgres_equal_their_storage_through_restarts_and_a_reindex(indexer, monkeypatch):
    monkeypatch.setattr(fold, "MAX_CACHED_ROWS", 50)  # so that rows are also read back
    chain = indexer.chain
    daos = [DaoActivity(chain, xdr.contract(generation), generation, seed=generation) for generation in (1, 4)]
    indexer.projections = [dao]
    indexer.configure(page_limit=97)
    await indexer.watch({each.dao.address: ["dao"] for each in daos})

    async def compare():
        assert await indexer.quarantine() == {}
        stored = [await Stored.read(indexer, each.dao.address) for each in daos]
        for rows, each in zip(stored, daos, strict=True):
            assert_agrees(rows, each.dao)
        return [rows.table(row_type) for rows in stored for row_type in dao.row_types]

    for _ in range(3):
        for _ in range(25):
            for each in daos:
                each.add_ledger()
            chain.close()
        await indexer.catch_up()  # a new worker each time
        before = await compare()
    await indexer.reindex()
    assert await compare() == before


@pytest.mark.parametrize(("generation", "kinds"), KINDS_OF_EVENT.items())
def test_activity_soon_publishes_every_kind_of_event(chain, generation, kinds):
    play(DaoActivity(chain, CONTRACT, generation), 200)
    assert len({event["topic"][0] for event in chain.events}) == kinds


async def test_totals_are_exact_once_a_policy_and_a_payment_are_seen(chain):
    """The comparison excuses marked rows, so marks must not be handed out freely."""
    activity = DaoActivity(chain, CONTRACT)
    play(activity, 200)
    folded = await Folded().catch_up(chain)
    policy_seen = min(
        int(row.event_id[:19]) >> 32 for row in folded.rows(tables.AdminLogEntry) if row.symbol == "policy"
    )
    paid = [row for row in folded.rows(tables.Loan) if activity.dao.loans[row.id].amount_repaid]
    later = [row for row in paid if row.approved_ledger > policy_seen]
    assert {row.total_is for row in later} == {"exact"}
    assert any(row.late_penalty for row in later)


async def test_history_is_the_same_wherever_it_is_played():
    history = DaoHistory(3_000, members=100)
    contract = history.played()
    assert pickle.loads(pickle.dumps(history)).chain().events == contract.chain.events
    assert contract.chain.latest == history.last_ledger
    assert_agrees(await Folded().catch_up(contract.chain), contract)


def test_refused_call_publishes_nothing(chain):
    activity = DaoActivity(chain, CONTRACT, generation=3, members=4)
    with pytest.raises(Refused, match="no such function"):
        membership.delegate(activity.dao, *activity.accounts[:2])
    with pytest.raises(Refused, match="a member already"):
        membership.join(activity.dao, activity.accounts[0])
    assert activity.dao.published == {"init": 1, "joined": 2}


@pytest.mark.parametrize("seed", range(8))
async def test_after_a_late_start_no_member_is_counted_twice(seed):
    activity, late = DaoActivity(Chain(), CONTRACT, generation=1, members=9, seed=seed), Folded()
    play(activity, 60)
    late.skip(activity.dao.chain)
    play(activity, 120)
    await late.catch_up(activity.dao.chain)
    assert 0 < late.state.active_members <= late.state.total_members <= 9
