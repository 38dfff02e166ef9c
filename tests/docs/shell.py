"""Runs the manual's shell blocks as a reader would, but against servers on loopback."""

import os
import re
import signal
import subprocess
from contextlib import suppress

from tests.processes import COMMAND, PATIENCE_SECONDS

# A reader gives `ledgerfold run` a terminal of its own, waits for it to catch up, and ends a stream by hand.
_READER = r"""
set -euo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
ledgerfold() {
    [ "$1" = run ] || { command ledgerfold "$@"; return; }
    command ledgerfold "$@" &
    until curl "127.0.0.1:$PORT/api/v1/status?minLedger=$TIP" >/dev/null 2>&1; do kill -0 $!; sleep 0.1; done
}
curl() {
    local fetch=(command curl --silent --show-error --fail-with-body --write-out '\n')
    if [ "$1" = -N ]; then "${fetch[@]}" --max-time 1 "$@" || [ $? = 28 ]; else "${fetch[@]}" "$@"; fi
}
"""


def run(commands, tip, script, replacing=None, **variables):
    """Returns the lines that it printed. `tip` is the ledger that `ledgerfold run` must reach, or empty."""
    script = re.sub(r"(localhost|127\.0\.0\.1):4000", commands.url.removeprefix("http://"), script)
    for written, ours in {" &\n": "\n", **(replacing or {})}.items():
        script = script.replace(written, str(ours))
    assert not re.search(r"://(?!127\.0\.0\.1:)|…|pip ", script), f"Replace what is not of this test:\n{script}"
    variables = commands.variables | {"TIP": tip, "RATE_LIMIT_MAX": 10**6, **variables}
    variables["PATH"] = f"{COMMAND.parent}:{variables['PATH']}"
    with subprocess.Popen(
        ["bash", "-c", _READER + script],
        cwd=commands.folder,
        env={name: str(value) for name, value in variables.items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as shell:
        try:
            printed, log = shell.communicate(timeout=PATIENCE_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, printed + log
    return list(filter(None, printed.splitlines()))
