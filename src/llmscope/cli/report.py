"""Everything that goes to stderr: notes, errors and progress."""

import os
import sys
import time
from contextlib import suppress

from llmscope.schema.records import Advanced
from llmscope.schema.results import Note
from llmscope.views.escapes import printable

NOTES_OF_A_KIND = 3
PROGRESS_DELAY = 1.0  # seconds
PROGRESS_INTERVAL = 0.2
_COLOURS = {"error": "31", "found": "33", "note": "36"}


def on_terminal() -> bool:
    return os.isatty(2)


def say(kind: str, message: str) -> None:
    colour = on_terminal() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    _write((f"\x1b[{_COLOURS[kind]}m{kind}:\x1b[0m" if colour else f"{kind}:") + f" {printable(message)}\n")


def _write(text: str) -> None:
    with suppress(OSError, AttributeError):  # no stderr is no reason to lose the results
        sys.stderr.buffer.write(text.encode())
        sys.stderr.buffer.flush()


class Reporter:
    def __init__(self, numbered: bool) -> None:
        self.failed = False
        self._numbered = numbered
        self._shown: dict[str, list[str]] = {}
        self._hidden: dict[str, int] = {}
        self._last_error = ""
        self._live = on_terminal() and os.environ.get("TERM") != "dumb"
        self._started = self._drawn = time.monotonic()
        self._first: tuple[float, float] | None = None  # when work was first seen to advance, and how far
        self._visible = False

    def note(self, note: Note) -> None:
        text = f"input {note.input}: {note.text}" if self._numbered and note.input else note.text
        shown = self._shown.setdefault(note.kind, [])
        if text in shown:
            return
        if len(shown) == NOTES_OF_A_KIND:
            self._hidden[note.kind] = self._hidden.get(note.kind, 0) + 1
        else:
            shown.append(text)
            self.say("note", text)

    def error(self, message: str) -> None:
        self.failed = True
        if message != self._last_error:  # models that are compared can fail for one reason
            self.say("error", message)
        self._last_error = message

    def say(self, kind: str, message: str) -> None:
        self.clear()
        say(kind, message)

    def progress(self, advanced: Advanced) -> None:
        now, done = time.monotonic(), advanced.done
        if not self._live or not advanced.inputs or done == 1:
            return
        # Time left goes by the pace since the first step, which leaves out loading the model.
        since, from_share = self._first = self._first or (now, done or 0.0)
        if now - self._started < PROGRESS_DELAY or now - self._drawn < PROGRESS_INTERVAL:
            return
        if done is None:
            line = f"{advanced.inputs:,.0f} texts so far, in {_clock(now - self._started)}"
        else:
            left = f"{_clock((now - since) * (1 - done) / (done - from_share))} left" if done > from_share else ""
            line = f"{'━' * round(20 * done):┈<20} {done:4.0%}  {left}"
        _write(f"\r{line[: (os.get_terminal_size(2).columns or 80) - 1]}\x1b[K")
        self._drawn, self._visible = now, True

    def clear(self) -> None:
        """Take the progress line away, before anything else is written."""
        if self._visible:
            _write("\r\x1b[K")
            self._visible = False

    def finish(self) -> None:
        for kind, count in self._hidden.items():
            self.say("note", f"{count:,} more like this: {self._shown[kind][-1]}")


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
