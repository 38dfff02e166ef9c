"""Learns what it can of a contract, from a Wasm file and from the node, and makes a project of it."""

import keyword
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from stellar_sdk import Asset

from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.indexer.stellar.specs import MAX_WASM_BYTES, Code, UnreadableSpec, read_code, spec_of
from ledgerfold.readmodel.tables import NAME_RULE, is_name
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.scaffold.declared import declared_shapes
from ledgerfold.scripts.scaffold.project import Project, asset_project, project_for
from ledgerfold.scripts.scaffold.sampling import Sample, recent_events, samples_of
from ledgerfold.scripts.scaffold.shapes import Shape

_BUILT_IN = ("token", "dao", "risk", "conftest")


def check_name(name: str) -> None:
    if not is_name(name):
        raise LedgerfoldError(f"--name {NAME_RULE}.")
    if keyword.iskeyword(name) or name in _BUILT_IN or find_spec(name):
        raise LedgerfoldError(f"Python, a library or Ledgerfold already uses the name {name!r}. Give another --name.")


def shapes_in_file(path: Path) -> list[Shape]:
    try:
        with path.open("rb") as file:
            return declared_shapes(spec_of(file.read(MAX_WASM_BYTES + 1)))
    except OSError as error:
        raise LedgerfoldError(f"Cannot read {path}: {error.strerror}.") from None
    except UnreadableSpec as error:
        raise LedgerfoldError(f"{error} Check that {path} is a contract's compiled Wasm.") from None


async def survey(rpc: Rpc, name: str, contract: str, declared: list[Shape] | None = None) -> Project:
    """`declared` stands in for the spec on the chain."""
    code = await read_code(rpc, contract)
    if code and code.is_asset:
        return asset_project(contract)
    samples, notes = samples_of(await recent_events(rpc, contract)), []
    if code is None:
        passphrase = await rpc.passphrase()
        if _is_asset(contract, samples, passphrase):
            return asset_project(contract)
        missing = f"There is no contract {contract} on the network {passphrase!a} at {rpc.endpoint}."
        if declared is None and not samples:
            raise LedgerfoldError(f"{missing} Check the id, and set SOROBAN_RPC_URL to a node of its network.")
        notes.append(missing)
    elif declared is None:
        declared, notes = _on_chain(code)
    project = project_for(name, contract, declared or [], samples)
    return project._replace(notes=[*notes, *project.notes])


def _on_chain(code: Code) -> tuple[list[Shape], list[str]]:
    notes = []
    if code.archived:
        notes.append("The contract is archived, so it emits nothing until a transaction restores it.")
    if code.owner:
        notes.append(f"Its code is chosen by {code.owner}, which can change it with no event from this contract.")
    if code.wasm is None:
        return [], [*notes, "The node does not have its Wasm. If you do, give it with --wasm."]
    try:
        return declared_shapes(spec_of(code.wasm)), notes
    except UnreadableSpec as error:
        return [], [*notes, str(error)]


def _is_asset(contract: str, samples: Sequence[Sample], passphrase: str) -> bool:
    """An asset has events whether or not it is deployed. Their last topic names it, and its id follows from that."""
    for text in {each.topics[-1].text or "" for each in samples if each.topics}:
        code, _, issuer = text.partition(":")
        with suppress(ValueError):
            if (Asset.native() if text == "native" else Asset(code, issuer)).contract_id(passphrase) == contract:
                return True
    return False
