"""A command's side of the worker: finding it, starting it, and asking it."""

import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from io import BufferedIOBase
from typing import TYPE_CHECKING

from msgspec import Raw, msgpack

from llmscope.errors import CutShort, Error, NotCached, describe
from llmscope.schema.requests import Input, Request
from llmscope.schema.results import Event, Note, Progress
from llmscope.worker import protocol, runtime
from llmscope.worker.local import current_folder, run_here
from llmscope.worker.protocol import Accepted, Call, End, Fault, Report, Status, Stop

if TYPE_CHECKING:
    from subprocess import Popen

PATIENCE = 20  # seconds for a worker to start, or to say that it has heard


class Client:
    """Runs analyses in the worker, or in this process if there can be none."""

    def __init__(self, keep_alive: float, on_start: Callable[[], None]) -> None:
        self._keep_alive, self._on_start = keep_alive, on_start
        self._name = runtime.fingerprint()
        self._usable = True

    def __call__(self, request: Request, inputs: list[Input], which: int) -> Iterator[Event]:
        encoded, cwd = Raw(msgpack.encode(request)), os.fsencode(current_folder())
        with ExitStack() as opened:
            try:
                call = Call(request.analysis, encoded, inputs, which, cwd, self._keep_alive)
                stream = self._reach(call, opened) if self._usable else None
            except OSError as error:
                yield Note("worker", f"running without the worker: {describe(error)}.")
                self._usable, stream = False, None
            yield from _events(stream, request) if stream else run_here(request, inputs, which)

    def _reach(self, call: Call, opened: ExitStack) -> BufferedIOBase:
        """Hand over the call. Until a worker accepts it nothing has been done, so trying again is safe."""
        base = os.path.join(runtime.runtime_folder(), self._name)
        child, deadline = None, time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with suppress(FileNotFoundError, ConnectionError, BlockingIOError, EOFError), ExitStack() as attempt:
                connection = attempt.enter_context(_connect(f"{base}.sock"))
                stream = attempt.enter_context(connection.makefile("rb"))
                protocol.send(connection, call)
                accepted = protocol.receive(stream, msgpack.Decoder(Accepted))
                connection.settimeout(None)
                if child and child.pid == accepted.pid:
                    self._on_start()
                opened.push(attempt.pop_all())
                return stream
            # A child that ends with 0 lost the lock, to a worker that is starting or just leaving.
            if child is None or child.poll() == 0:
                child = self._start(base)
            elif child.returncode:
                raise OSError(f"it could not start; see {base}.log")
            time.sleep(0.004)
        raise TimeoutError("it does not answer")

    def _start(self, base: str) -> "Popen[bytes]":
        """Fully detached, so that it holds no pipe open; with -P and in /, so that it imports nothing stray."""
        import subprocess

        with open(f"{base}.log", "ab") as log:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "llmscope.worker.server", base, str(self._keep_alive)],
                cwd="/",
                env=os.environ | runtime.absolute_paths(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,
            )


def _events(stream: BufferedIOBase, request: Request) -> Iterator[Event]:
    yield Progress(0)  # the worker is busy: a good time for the caller to get ready
    decoder = protocol.replies_to(type(request))
    while True:
        try:
            events = protocol.receive(stream, decoder)
        except (EOFError, OSError, ValueError) as error:
            raise CutShort(
                "the worker ended during this command, so the result is incomplete. Run it again; "
                "if memory ran out, use a smaller model."
            ) from error
        for event in events:
            if isinstance(event, End):
                return
            if isinstance(event, Fault):
                failure = NotCached(*event.missing) if event.missing else Error(event.message)
                failure.add_note(f"In the worker:\n{event.traceback}")
                raise failure
            yield event


def _connect(path: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(PATIENCE)
        with runtime.address(path) as address:
            connection.connect(address)
        runtime.check_peer(connection)
    except OSError:
        connection.close()
        raise
    return connection


def ask_all(message: Status | Stop) -> Iterator[Report]:
    """Every running worker's report, whichever version started it."""
    if sys.platform == "win32":
        return
    try:
        folder = runtime.runtime_folder()
    except runtime.Unsafe as error:
        raise Error(f"{error}, so no worker uses it.") from error
    for name in sorted(name for name in os.listdir(folder) if name.endswith(".sock")):
        with (
            suppress(FileNotFoundError, ConnectionError, EOFError),  # left by one that was killed
            _connect(os.path.join(folder, name)) as connection,
            connection.makefile("rb") as stream,
        ):
            protocol.send(connection, message)
            report = protocol.receive(stream, msgpack.Decoder(Report))
            stream.read()  # returns when it has hung up, or is gone
            yield report
