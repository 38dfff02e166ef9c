"""`page` is a Playwright page in a profile of its own. An error in any of its tabs fails the test.

Chromium logs every 4xx and 5xx, so a test that expects one takes it out of `browser_errors`.
"""

import os
import re
import shutil
import subprocess
import time

import pytest
from playwright.async_api import async_playwright

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--remote-debugging-port=0",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """They all go to one xdist worker, so only one browser runs."""
    for item in items:
        if "chromium" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("browser"))


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """Its address. It is a process apart, because each test has an event loop of its own."""
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH. On Debian: apt-get install chromium")
    profile = tmp_path_factory.mktemp("chromium")
    log = profile / "stderr.log"
    command = [program, *_FLAGS, f"--user-data-dir={profile}", "about:blank"]
    with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as process:
        try:
            while not (listening := re.search(r"(ws://\S+)\n", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield listening[1]
        finally:
            process.terminate()


@pytest.fixture
def browser_errors():
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
async def browser(chromium):
    async with async_playwright() as playwright:
        yield await playwright.chromium.connect_over_cdp(chromium)


@pytest.fixture
async def page(browser, browser_errors):
    def note(message):
        if message.type == "error":
            browser_errors.append(f"{message.text} ({message.location['url']})")

    async with await browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.on("console", note)
        context.on("weberror", lambda thrown: browser_errors.append(str(thrown.error)))
        yield await context.new_page()
