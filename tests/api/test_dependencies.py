import asyncio

from ledgerfold.api import dependencies
from ledgerfold.indexer.simulator import Fault
from ledgerfold.indexer.stellar.endpoint import Endpoint
from tests.api.serving import ANA, OTHER, TOKEN, serving


async def outcomes(api):
    found = await api.json("/health/dependencies")
    assert all(isinstance(each.pop("latencyMs"), int) for each in found.values())
    return {name: tuple(each.values()) for name, each in found.items()}


async def test_a_check_of_the_dependencies_is_reused(database, database_url, node):
    async with serving(database_url, rpc=Endpoint(node.url)) as api:
        found = await asyncio.gather(*(outcomes(api) for _ in range(10)))
        assert [*found, await outcomes(api)] == [{"postgres": ("ok",), "rpc": ("ok",)}] * 11
    assert len(node.requests) == 1


async def test_a_failing_dependency_has_a_fixed_reason(relay, node, monkeypatch):
    monkeypatch.setattr(dependencies, "REUSED_FOR", 0)
    relay.cut()
    async with serving(relay.conninfo, rpc=Endpoint(node.url), ready_timeout=0.5) as api:
        for fault, rpc in [
            (Fault.UNHEALTHY, ("degraded",)),
            (Fault.UNAVAILABLE, ("error", "unreachable")),
            (Fault.HANG, ("error", "timeout")),
        ]:
            node.fail(fault, method="getHealth")
            assert await outcomes(api) == {"postgres": ("error", "unreachable"), "rpc": rpc}


async def test_health_names_the_contracts_and_counts_sign_ins_and_version_names_the_build(database, database_url):
    async with serving(database_url, contract_ids=(TOKEN, OTHER), source_commit="abc") as api:
        await api.json("/api/auth/challenge", address=ANA)
        health, version = await api.json("/health"), await api.json("/frontend/version")
        assert (health["contract"], health["contracts"]) == (TOKEN, [TOKEN, OTHER])
        assert (health["auth"]["challengesIssued"], health["auth"]["verificationsFailed"]["invalidNonce"]) == (1, 0)
        assert (list(version), version["commit"]) == (["version", "commit", "buildDate"], "abc")
