"""A user's folder: its modules, their mistakes, their fingerprint, and reloading them."""

import re
import sys
from pathlib import Path

import pytest

from ledgerfold.indexer.simulator import Fault
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts import modules, watches
from ledgerfold.scripts.watches import PROJECTIONS
from tests.processes import is_alive

COUNTING = """from ledgerfold.readmodel import *

@event()
class Anything(Event): ...

@table("counts", key="name")
class Count(Row):
    name: str
    events: Number = 0

counting = Projection("counting", version=1)

@counting.on
def count(event: Anything, counts: Rows[Count]) -> None:
    from steps import STEP
    counts["all"].events += STEP
"""
ROUTE = '@counting.get("/n")\nasync def n(reader: Reader) -> int: return 1\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Saves files, and loads the folder as a new process would."""

    def forget():
        modules._imported.cache_clear()
        watches._projections_in.cache_clear()
        sys.path_importer_cache.pop(str(tmp_path), None)
        for name in ("counts", "steps", "extra"):
            sys.modules.pop(name, None)

    def load(names=("counts",), **files):
        forget()
        Path("ledgerfold.toml").write_text(f"modules = {list(names)}")
        for name, text in files.items():
            Path(f"{name}.py").write_text(text)
        return dict(PROJECTIONS)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield load
    forget()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("name: str", "name: str)", "8: SyntaxError: unmatched"),
        ("@event()", "import absent\n@event()", "3: ModuleNotFoundError: No module named 'absent'"),
        ("@event()", "raise SystemExit", "3: SystemExit"),
        ("@event()", "@event", "3: @event takes the first topic"),
        ('key="name"', 'key="nome"', "6: Table Count: it has no field 'nome'"),
        ("Count(Row)", "Count", "6: Table Count: it must be a subclass of Row"),
        ("name: str", "name: 'Absent'", "6: NameError: name 'Absent'"),
        ('"counting"', '"token"', "11: A projection named 'token' is built in"),
        ("version=1", "version='1'", "11: The version of 'counting' is '1'"),
        ("@counting.on", "", "11: 'counting' has no handler"),
        ("Rows[Count]", "dict", "13: count must take"),
        ("Rows[Count]", "Count", "13: count must take"),
        ("counts: Rows", "*, counts: Rows", "13: count must have no *"),
        ("@counting.on", "@counting.on(Anything)", "13: `on` stands bare above a function"),
        ("events: Number", "events", "6: Table Count: events needs a type"),
        ("(Event): ...", "(Event): amount = I128", "3: Event Anything: amount needs a type"),
        ("events: Number", "untraced: Number", "6: Table Count: the name 'untraced' is reserved"),
        ("version=1", "version=1, settings={'fee': 1}", "11: The settings of 'counting' must be a subclass of Struct"),
        ("+= STEP\n", "+= STEP\n" + ROUTE.replace("/n", "/{m}"), "17: Route n: {m} must stand once"),
        ("+= STEP\n", "+= STEP\n" + ROUTE.replace(" -> int", ""), "17: Route n: its return needs a type"),
    ],
)
def test_a_mistake_is_reported_at_the_users_line(load, tmp_path, right, wrong, message):
    with pytest.raises(LedgerfoldError, match="^" + re.escape(f"{tmp_path}/counts.py:{message}")):
        load(counts=COUNTING.replace(right, wrong))


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "There is no absent.py"), ("counts.py", "no module's name"), ("token", "already has a module named")],
)
def test_a_module_that_cannot_be_found_is_named(load, name, message):
    with pytest.raises(LedgerfoldError, match=message):
        load([name], counts=COUNTING, token=COUNTING)


def test_the_fingerprint_follows_what_handlers_import_and_nothing_else(load):
    def fingerprint(*names, **files):
        return load(["counts", *names], **files)["counting"].fingerprint

    first = fingerprint(counts=COUNTING, steps="STEP = 1\nf'{STEP:>{STEP}}é'")
    assert fingerprint(steps="'Steps.'\r\nSTEP=(1)  # a comment\r\nf\"{STEP:>{STEP}}é\"") == first
    assert fingerprint("extra", extra=f"from counts import *\n{ROUTE}", test_counts="import counts") == first
    assert fingerprint(counts=COUNTING + ROUTE) == first
    assert len({first, *(fingerprint(steps=f"STEP = {step}") for step in ("1", "True", "1.0", "None"))}) == 5


def test_the_fingerprint_tells_which_file_holds_what_and_covers_an_imported_modules_package(load):
    def fingerprint(package, inner):
        Path("rates/__init__.py").write_text(f"STEP = {package}")
        Path("rates/inner.py").write_text(f"STEP = {inner}")
        return load(counts=COUNTING.replace("from steps import STEP", "import rates.inner"))["counting"].fingerprint

    Path("rates").mkdir()
    assert len({fingerprint(1, 2), fingerprint(2, 1), fingerprint(3, 2)}) == 3


def test_reload_rebuilds_on_save_and_outlives_a_mistake(ledgerfold, history, node):
    def save(name, text):
        (ledgerfold.folder / name).write_text(text)

    def counted(step):
        row = ledgerfold.get("/api/v1/models/counting/counts/all")
        return row and row["item"]["events"] == step * history.transfers

    save("ledgerfold.toml", f'modules = ["counts"]\nwatch = ["{history.contract}=counting"]')
    save("counts.py", COUNTING)
    save("steps.py", "STEP = 1")
    running = ledgerfold.start("run", "--reload")
    running.until(lambda: counted(1))

    save("counts.py", COUNTING + ROUTE.replace("/n", "/ready"))
    running.until(lambda: running.logged("reload_refused"))
    assert "counts.py:17: /ready clashes" in running.stderr
    assert counted(1)

    node.fail(Fault.UNAVAILABLE, times=10_000)  # so a rebuild can come only from the log
    save("steps.py", "STEP = 2")
    save("counts.py", COUNTING + ROUTE)
    running.until(lambda: counted(2) and ledgerfold.get("/n") == "1")
    children = running.children()
    assert (running.stop(), "Traceback" in running.stderr) == (0, False)
    assert not any(map(is_alive, children))


def test_commands_outside_the_projects_folder_say_which_projection_they_lack(ledgerfold, history):
    project = ledgerfold.folder / "ledgerfold.toml"
    project.write_text(f'modules = ["counts"]\nwatch = ["{history.contract}=counting"]')
    (ledgerfold.folder / "counts.py").write_text(COUNTING)
    (ledgerfold.folder / "steps.py").write_text("STEP = 1")
    inside = ledgerfold.start("worker")
    inside.until(lambda: inside.logged("append") and inside.logged("rebuilt"))
    assert (inside.stop(), inside.logged("undeclared")) == (0, [])

    project.unlink()
    outside = ledgerfold.start("worker")
    [warning] = outside.until(lambda: outside.logged("undeclared"))
    assert "'counting', which no module here declares" in warning["event"]
    verified, rebuilt = ledgerfold.run("verify"), ledgerfold.run("reindex")
    assert (verified.code, f"read model counting: unverifiable. {warning['event']}" in verified.stdout) == (3, True)
    assert (rebuilt.code, [each["event"] for each in rebuilt.logged("fatal")]) == (1, [warning["event"]])
