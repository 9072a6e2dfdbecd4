"""The worker process: `python -P -m llmscope.worker.server BASE SECONDS` listens on BASE.sock.

Each connection has a thread that only reads and writes. One further thread does all the computing, a turn
at a time in order of asking, so a long request shares it and a stalled reader never holds it.
"""

import faulthandler
import fcntl
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NoReturn

from llmscope.core.memory import return_freed_memory
from llmscope.core.process import claim_process, exit_quickly
from llmscope.core.store import Store
from llmscope.errors import NotCached, describe
from llmscope.schema.results import Event, Partial, Progress
from llmscope.version import __version__
from llmscope.worker import protocol, runtime
from llmscope.worker.protocol import Accepted, Call, End, Fault, Report, Stop

TURN = 0.02  # seconds for which quick events are gathered into one message
PATIENCE = 30  # seconds that a new connection has to say what it wants
TIDY_AFTER = 1  # idle seconds before freed memory goes back to the system


class Worker:
    def __init__(self, path: str, keep_alive: float) -> None:
        self._path, self._keep_alive = path, keep_alive
        self._store = Store()
        self._compute = ThreadPoolExecutor(max_workers=1)
        self._lock = threading.Lock()
        self._requests = 0
        self._inode: int | None = None  # of our socket
        self._last_work = time.monotonic()

    def serve(self) -> NoReturn:
        listener = socket.socket(socket.AF_UNIX)
        with suppress(FileNotFoundError):
            os.unlink(self._path)  # stale: we hold the lock
        with runtime.address(self._path) as address:
            listener.bind(address)
        self._inode = os.stat(self._path).st_ino
        listener.listen(128)
        listener.settimeout(0.25)
        tidied = self._last_work
        while True:
            with suppress(OSError):  # the timeout, or out of descriptors for now
                threading.Thread(target=self._attend, args=(listener.accept()[0],), daemon=True).start()
            with self._lock:
                idle = 0 if self._requests else time.monotonic() - self._last_work
                # A new worker waits for the command that started it, however short its life is set.
                if idle > max(self._keep_alive, 0.2) or (idle and not self._reachable()):
                    self.leave()
            if idle > TIDY_AFTER and tidied != self._last_work:
                tidied = self._last_work
                self._compute.submit(return_freed_memory)

    def leave(self) -> NoReturn:
        if self._reachable():
            os.unlink(self._path)
        exit_quickly(0)

    def _reachable(self) -> bool:
        try:
            return os.stat(self._path).st_ino == self._inode
        except OSError:
            return False

    def _attend(self, connection: socket.socket) -> None:
        with suppress(OSError, EOFError, ValueError, RecursionError), connection, connection.makefile("rb") as stream:
            runtime.check_peer(connection)
            connection.settimeout(PATIENCE)
            asked = protocol.receive(stream, protocol.ASKS, protocol.LONGEST_CALL)
            connection.settimeout(None)
            if isinstance(asked, Call):
                with self._working(asked.keep_alive):
                    self._answer(connection, asked)
            else:
                protocol.send(connection, self._report())
                if isinstance(asked, Stop):
                    self.leave()

    @contextmanager
    def _working(self, keep_alive: float) -> Iterator[None]:
        with self._lock:
            self._requests += 1
            self._keep_alive = keep_alive
        try:
            yield
        finally:
            with self._lock:
                self._requests -= 1
                self._last_work = time.monotonic()

    def _answer(self, connection: socket.socket, call: Call) -> None:
        protocol.send(connection, Accepted(os.getpid()))
        events = self._events(call)
        try:
            # Sending to a command that has gone fails, which is what cancels its work.
            while turn := self._compute.submit(_take_turn, events).result():
                protocol.send(connection, turn)
                if isinstance(turn[-1], End | Fault):
                    break
        finally:
            self._compute.submit(events.close)

    def _events(self, call: Call) -> Generator[Event, None, None]:
        try:
            from llmscope.analysis.job import answer

            cwd = os.fsdecode(call.cwd)
            yield from answer(protocol.request_of(call), call.inputs, call.which, cwd, self._store)
            yield End()
        except GeneratorExit:
            raise
        except BaseException as error:  # a panic in a Rust library is not an Exception
            missing = (error.model, error.need) if isinstance(error, NotCached) else None
            texts = (describe(error), traceback.format_exc())
            message, trace = (text.encode(errors="backslashreplace").decode() for text in texts)
            yield Fault(message, trace, missing)

    def _report(self) -> Report:
        import psutil

        left = None if self._requests else max(0.0, self._last_work + self._keep_alive - time.monotonic())
        memory = psutil.Process().memory_info().rss
        return Report(os.getpid(), __version__, self._store.names(), memory, self._requests, left)


def _take_turn(events: Iterator[Event]) -> list[Event]:
    turn, deadline = [], time.monotonic() + TURN
    for event in events:
        turn.append(event)
        if isinstance(event, Progress | Partial | End | Fault) or time.monotonic() > deadline:
            break
    return turn


def main(base: str, keep_alive: str) -> None:
    os.umask(0o077)
    lock = os.open(f"{base}.lock", os.O_CREAT | os.O_RDWR)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # held for life
    except BlockingIOError:
        return
    # From here on the log gets only where a crash happened. Libraries' messages can quote a prompt.
    faulthandler.enable(os.dup(2))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    claim_process()
    worker = Worker(f"{base}.sock", float(keep_alive))
    signal.signal(signal.SIGTERM, lambda *_: worker.leave())
    worker.serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
