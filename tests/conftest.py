import contextlib
import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios
from functools import cache
from pathlib import Path
from typing import NamedTuple

import hypothesis
import pyte
import pytest

# Test processes share the cores, and threads that spin while they wait would slow them all.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# One setting is the tests' own: LLMSCOPE_TEST_DEVICE=cuda points every comparison at a GPU.
DEVICE = os.environ.get("LLMSCOPE_TEST_DEVICE", "cpu")
for variable in [name for name in os.environ if name.startswith("LLMSCOPE_") and name != "LLMSCOPE_TEST_DEVICE"]:
    del os.environ[variable]
os.environ["LLMSCOPE_DEVICE"] = DEVICE

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


class Run(NamedTuple):
    status: int
    stdout: bytes
    err: str

    @property
    def out(self):
        return self.stdout.decode()


class Shell:
    """Runs the real command, as its own process, with a worker of its own."""

    command = (sys.executable, "-P", "-m", "llmscope")

    def __init__(self, runtime):
        self.runtime = runtime
        self.env = {"LLMSCOPE_RUNTIME_DIR": str(runtime), "LLMSCOPE_KEEP_ALIVE": "300"}

    @property
    def environment(self):
        return os.environ | self.env

    def start(self, *arguments, env=None, **options):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = [word if isinstance(word, bytes) else str(word) for word in arguments]
        return subprocess.Popen([*self.command, *words], env=self.environment | (env or {}), **streams | options)

    def __call__(self, *arguments, stdin="", status=0, **options):
        """Checks the exit status, unless that is None, and that there is no traceback."""
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(stdin.encode() if isinstance(stdin, str) else stdin, timeout=300)
        run = Run(process.returncode, stdout, stderr.decode())
        assert "Traceback" not in run.err
        assert "error: unexpected" not in run.err
        assert status in (None, run.status), run.err
        return run

    def rows(self, *arguments, **options):
        return [json.loads(line) for line in self(*arguments, "-f", "jsonl", **options).stdout.splitlines()]

    def error(self, *arguments, **options):
        return self(*arguments, status=2, **options).err

    def on_terminal(self, *arguments, columns=80, env=None):
        """What the command writes to a terminal, codes and all."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 50, columns, 0, 0))
        terminal = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "COLUMNS": str(columns), "NO_COLOR": ""}
        process = self.start(*arguments, env=terminal | (env or {}), stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        written = b""
        with contextlib.suppress(OSError):  # how Linux reports the end
            while data := os.read(ours, 65536):
                written += data
        os.close(ours)
        process.wait()
        assert b"error: unexpected" not in written, written
        return written

    def screen(self, *arguments, columns=80, env=None):
        """The lines that a person sees. They are not wrapped, so one that is too long shows as too long."""
        screen = pyte.Screen(400, 400)
        pyte.ByteStream(screen).feed(self.on_terminal(*arguments, columns=columns, env=env))
        return "\n".join(line.rstrip() for line in screen.display).rstrip().split("\n")


@pytest.fixture(scope="session")
def cli(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("worker") / "run")
    shell("worker", "status")
    yield shell
    shell("worker", "stop")


@pytest.fixture
def fresh_cli(tmp_path):
    """The same with no worker running yet."""
    shell = Shell(tmp_path / "run")
    yield shell
    shell("worker", "stop", status=None)


@pytest.fixture(scope="session")
def real():
    """`real(name)` is `name`, once that model is downloaded. If it cannot be, the test is skipped, except in CI."""
    from llmscope.core.download import fetch
    from llmscope.errors import Error

    @cache
    def problem(name, need):
        try:
            fetch(name, need, Path("/"), offline=False, announce=print)
        except Error as error:
            return str(error)
        return None

    def available(name, need="weights"):
        if reason := problem(name, need):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        return name

    return available


@pytest.fixture(scope="session")
def gpt2(real):
    return real("openai-community/gpt2")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """`tiny_model("gemma2")` is the folder of a tiny random model. Do not change it."""
    import tiny

    @cache
    def folder(architecture="llama", spaced=False, **settings):
        tokenizer = tiny.spaced_tokenizer() if spaced else None
        return tiny.build(tmp_path_factory.mktemp(architecture), architecture, tokenizer, **settings)

    return folder


@pytest.fixture
def endless(tiny_model):
    """Arguments for a command that computes for many minutes, writing as it goes."""
    model = tiny_model("mamba", eos_token_id=9999)
    return ("generate", "the", "-m", model, "--seed", 1, "--max-tokens", 1_000_000)
