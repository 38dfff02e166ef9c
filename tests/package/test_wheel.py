"""The package as a stranger gets it: built, and installed with no development tool, away from the checkout."""

import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from email import message_from_bytes
from pathlib import Path

import httpx
import pytest

from tests.processes import Commands

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("package"), pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]
FOLDERS = ("api", "docs", "indexer", "readmodel", "schema", "scripts")


def run(*command, cwd):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def files_in(source, *folders):
    found = (file for folder in folders for file in (source / folder).rglob("*") if file.is_file())
    return {str(file.relative_to(source)): file.read_bytes() for file in found}


def members(folder):
    """The files of the one wheel in a folder."""
    [wheel] = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the checkout. `dist` has its sdist and a wheel built from that, and `direct` a wheel built from it."""
    source = tmp_path_factory.mktemp("source")
    leftovers = shutil.ignore_patterns(
        ".git", ".venv", ".env", ".hypothesis", ".*_cache", "__pycache__", "*.egg-info", "build", "dist"
    )
    shutil.copytree(ROOT, source, ignore=leftovers, dirs_exist_ok=True)
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    run(sys.executable, "-m", "build", "--no-isolation", "--wheel", "--outdir", "direct", cwd=source)
    return source


@pytest.fixture(scope="module")
def programs(source, tmp_path_factory):
    """The `bin` of a new environment, with the wheel and pytest."""
    environment = tmp_path_factory.mktemp("environment")
    [wheel] = (source / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", environment, cwd=environment)
    pip = sys.executable, "-m", "pip", "--python", environment, "install", "--no-compile"
    run(*pip, "--constraint", ROOT / "constraints.txt", f"{wheel}[embedded]", "pytest", cwd=environment)
    return environment / "bin"


def test_the_wheel_holds_every_source_file_under_one_name_and_nothing_else(source):
    held = {name: body for name, body in members(source / "dist").items() if ".dist-info/" not in name}
    assert held == {f"ledgerfold/{name}": body for name, body in files_in(source, *FOLDERS).items()}


def test_a_wheel_built_from_the_sdist_is_the_same(source):
    assert members(source / "dist") == members(source / "direct")


def test_the_sdist_holds_the_tests_and_what_runs_them(source):
    [sdist] = (source / "dist").glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    assert held >= {"Makefile", "constraints.txt", ".env.example", *files_in(source, "tests", ".ci", ".github")}


def test_the_metadata_names_the_licence_of_everything_bundled(source):
    [metadata] = (body for name, body in members(source / "dist").items() if name.endswith("/METADATA"))
    bundled = {name for name in files_in(source, *FOLDERS) if re.search("LICENSE|NOTICE", name)}
    assert set(message_from_bytes(metadata).get_all("License-File")) == {"LICENSE", *bundled}


def test_the_installed_demo_serves_the_api_the_console_and_the_manual_with_their_assets(programs):
    with Commands(programs / "ledgerfold") as ledgerfold, httpx.Client(trust_env=False) as client:
        demo = ledgerfold.start("demo")
        demo.until(lambda: "Ctrl-C" in demo.stdout)
        demo.until(lambda: ledgerfold.get("/api/loans"))
        assert ledgerfold.get("/api/v1/coverage")["coverage"]

        for path in ("/", "/events", "/models", "/dao", "/registry", "/methodology", "/docs/architecture", "/docs"):
            page = client.get(ledgerfold.url + path).raise_for_status().text
            assets = re.findall(r'"(/(?:console|docs)/static/[^"]+)"', page)
            assert {client.get(ledgerfold.url + each).status_code for each in assets} == {200}, path
        assert demo.stop() == 0


def test_a_users_mypy_sees_the_types(programs, tmp_path):
    (tmp_path / "mine.py").write_text("from ledgerfold.readmodel import Projection\nreveal_type(Projection.on)\n")
    mypy = sys.executable, "-m", "mypy", "--strict", "--python-executable", programs / "python"
    assert "self: ledgerfold.readmodel.projection.Projection" in run(*mypy, "mine.py", cwd=tmp_path)


def test_the_plugin_loads_nothing_into_a_strangers_tests_and_yields_its_names(programs, tmp_path):
    (tmp_path / "test_mine.py").write_text(
        """
import sys
import pytest

@pytest.fixture
def database():
    return "mine"

def test_mine(database):
    assert database == "mine"
    loaded = {name for name in sys.modules if name.startswith(("ledgerfold.", "psycopg", "litestar", "aiohttp"))}
    assert loaded == {"ledgerfold.scripts", "ledgerfold.scripts.fixtures"}
"""
    )
    assert "1 passed" in run(programs / "pytest", "-W", "error", cwd=tmp_path)
