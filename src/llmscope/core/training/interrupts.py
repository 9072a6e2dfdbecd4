"""Ctrl-C as a request to stop after this step, so that no update is left half made."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

BOUNCE = 1.0  # seconds within which a second signal is the same press, passed on by a wrapper


@contextmanager
def deferred() -> Iterator[Callable[[], bool]]:
    """Gives a way to ask whether Ctrl-C was pressed. A later press interrupts as usual."""
    presses: list[float] = []

    def remember(number: int, frame: object) -> None:
        presses.append(time.monotonic())
        if presses[-1] - presses[0] > BOUNCE:
            raise KeyboardInterrupt

    usual = signal.getsignal(signal.SIGINT)
    ours = usual is signal.default_int_handler and threading.current_thread() is threading.main_thread()
    if ours:
        signal.signal(signal.SIGINT, remember)
    try:
        yield lambda: bool(presses)
    finally:
        if ours:
            signal.signal(signal.SIGINT, usual)
