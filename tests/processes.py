"""Runs the real `ledgerfold` command, for tests and benchmarks.

with Commands(DATABASE_URL=url, SOROBAN_RPC_URL=node.url) as ledgerfold:
    running = ledgerfold.start("run", "--watch", "all")
    running.until(lambda: ledgerfold.get("/ready"))
    assert running.stop() == 0
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil

COMMAND = Path(sys.executable).with_name("ledgerfold")
PATIENCE_SECONDS = 60


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition):
    """Waits for a condition, and returns what it gave."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Commands:
    """Commands that share variables, a port and a temporary working directory. All are ended on the way out.

    They inherit no setting, and unless told otherwise their RPC is a loopback port that refuses connections.
    """

    def __init__(self, command=COMMAND, **variables):
        self._command = command
        self._stack = ExitStack()
        self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o711)  # for the embedded server's account, when we are root
        refusing = self._stack.enter_context(socket.socket())
        refusing.bind(("127.0.0.1", 0))
        self.refused_port = refusing.getsockname()[1]
        self.variables = {
            **{name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ},
            "SOROBAN_RPC_URL": f"http://127.0.0.1:{self.refused_port}",
            "LEDGERFOLD_DATA_DIR": self.folder / "data",
            "PORT": free_port(),
            **variables,
        }
        self._client = self._stack.enter_context(httpx.Client(trust_env=False, verify=False))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._stack.close()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.variables['PORT']}"

    def start(self, *arguments, terminal=None, **variables):
        """`terminal` is a pseudo-terminal's descriptor, to use as stderr."""
        environment = {name: str(value) for name, value in (self.variables | variables).items()}
        return self._stack.enter_context(Process([self._command, *arguments], self.folder, environment, terminal))

    def run(self, *arguments, **variables):
        process = self.start(*arguments, **variables)
        process.wait()
        return process

    def get(self, path, **params):
        """The API's JSON, or None unless it answers 200."""
        with suppress(httpx.TransportError):
            response = self._client.get(self.url + path, params=params)
            return response.json() if response.status_code == 200 else None


class Process:
    def __init__(self, arguments, folder, environment, terminal):
        outputs = Path(tempfile.mkdtemp(dir=folder))
        self._stdout, self._stderr = outputs / "stdout", outputs / "stderr"
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._popen = subprocess.Popen(
                arguments,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=terminal or stderr,
                process_group=0,
            )
        self.pid = self._popen.pid
        self._seen = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.code is None:
            self.children()
            self._popen.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._popen.wait(10)
            self._popen.kill()
            self._popen.wait()
        for child in filter(is_alive, self._seen):
            child.kill()

    @property
    def code(self):
        return self._popen.poll()

    @property
    def stdout(self):
        return self._stdout.read_text()

    @property
    def stderr(self):
        return self._stderr.read_text()

    @property
    def log(self):
        """Each whole line of stderr, which must be JSON."""
        return [json.loads(line) for line in self.stderr.split("\n")[:-1]]

    def logged(self, action):
        return [line for line in self.log if line.get("action") == action]

    def children(self):
        """In the order of their start. For `run`, that is the worker and then the API."""
        found = sorted(psutil.Process(self.pid).children(), key=lambda child: (child.create_time(), child.pid))
        self._seen += found
        return found

    def until(self, condition):
        """Waits for a condition, and fails at once if the command ends first."""

        def while_running():
            ended = self.code is not None
            result = condition()
            assert result or not ended, f"the command ended with {self.code}:\n{self.stderr}"
            return result

        return until(while_running)

    def wait(self, seconds=PATIENCE_SECONDS):
        return self._popen.wait(seconds)

    def send(self, number):
        self._popen.send_signal(number)

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code. SIGINT goes to the whole group, as Ctrl-C does."""
        (os.killpg if how == signal.SIGINT else os.kill)(self.pid, how)
        return self.wait()
