import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ledgerfold.scripts.commands.common import configured

if TYPE_CHECKING:
    from ledgerfold.scripts.scaffold.project import Project


@click.command()
@click.argument("contract", required=False)
@click.option("--wasm", type=click.Path(dir_okay=False, path_type=Path), help="Read the spec from this file.")
@click.option("--name", default="contract", show_default=True, help="The name of the projection and its module.")
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="Where to write. Default: the working directory.",
)
def init(contract: str | None, wasm: Path | None, name: str, folder: Path) -> None:
    """Start a project that indexes a contract of your own.

    It writes ledgerfold.toml, a module with a table for each event, and a test. The events come from the contract's
    spec and its recent history, read from SOROBAN_RPC_URL. With --wasm and no CONTRACT, nothing is read from the
    network. No file is ever overwritten.
    """
    if contract is None and wasm is None:
        raise click.UsageError("Give a contract id, or --wasm FILE.")
    with configured(only=["SOROBAN_RPC_URL", "STELLAR_RPC_HEADERS", "LOG_LEVEL"]) as settings:
        import asyncio

        from ledgerfold.indexer.stellar.rpc import Rpc, RpcError
        from ledgerfold.schema.errors import LedgerfoldError
        from ledgerfold.scripts.files import PROJECT_FILE
        from ledgerfold.scripts.forms import CONTRACT
        from ledgerfold.scripts.scaffold.project import project_for, refuse_to_overwrite, with_pytest_settings, write
        from ledgerfold.scripts.scaffold.survey import check_name, shapes_in_file, survey

        async def from_the_chain(contract: str) -> "Project":
            async with Rpc(settings.endpoint) as rpc:
                try:
                    return await survey(rpc, name, contract, declared)
                except RpcError as error:
                    advice = "Check that SOROBAN_RPC_URL is a Stellar RPC, and try again. Nothing was written."
                    raise LedgerfoldError(f"{error}\n{advice}") from None

        contract = None if contract is None else CONTRACT.read("CONTRACT", contract)
        check_name(name)
        refuse_to_overwrite(folder, [PROJECT_FILE])
        declared = shapes_in_file(wasm) if wasm else None
        project = asyncio.run(from_the_chain(contract)) if contract else project_for(name, None, declared or [], [])
        project = with_pytest_settings(project, folder)
        write(folder, project.files)

        lines = [*project.notes, f"Wrote {', '.join(str(folder / each) for each in project.files)}."]
        if project.tables:
            lines.append(f"Tables, under /api/v1/models/{project.projection}/: {', '.join(project.tables)}.")
        if contract:
            lines.append(f"The node is not saved in the project: run it with SOROBAN_RPC_URL at {settings.endpoint}.")
        click.echo("\n".join(lines))
        move = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
        click.echo(f"\nNext: {move}ledgerfold run" + ("" if contract else f" --watch CONTRACT_ID={name}"))
