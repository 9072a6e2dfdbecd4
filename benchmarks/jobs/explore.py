"""From a key to the finished picture: the real command in a pseudo-terminal, with a 30-token prompt on GPT-2."""

import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import termios
import time
from contextlib import closing

import pyte
from harness import GPT2, LLMSCOPE, duration, report

PROMPT = (
    "The old lighthouse keeper climbed the stairs every night to light the lamp, "
    "and when the storm came in from the sea he knew that the big ships would"
)
TYPED = b" turn back to port"  # a key at a time: a new prompt each time, of 30 tokens or a few more
SIZES = ((80, 24), (140, 45))  # the second has room for the lens and the neighbours too
QUIET = 0.4  # seconds without output after which a picture is taken as finished
BUSY = ("─ …", "Loading")  # what the screen says while it waits for the model
PATIENCE = 40  # seconds
ROUNDS = 10


class Terminal:
    def __init__(self, columns, rows):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        size = {"COLUMNS": str(columns), "LINES": str(rows)}
        env = os.environ | size | {"TERM": "xterm-256color", "COLORTERM": "truecolor", "NO_COLOR": ""}
        command = [LLMSCOPE, "explore", PROMPT, "-m", GPT2]
        self._process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env)
        os.close(theirs)
        self._screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self._screen)

    def press(self, keys):
        """The screen after each write that follows, with the seconds since the keys. It is worked out afterwards."""
        frames, start = [], time.perf_counter()
        os.write(self._ours, keys)
        while not frames or any(mark in row for row in frames[-1][1] for mark in BUSY):
            assert time.perf_counter() < start + PATIENCE, "\n".join(self._screen.display)
            writes = []
            while select.select([self._ours], [], [], QUIET)[0]:
                writes.append((os.read(self._ours, 65536), time.perf_counter() - start))
            for data, seconds in writes:
                self._stream.feed(data)
                frames.append((seconds, self._screen.display))
        return frames

    def close(self):
        self._process.terminate()
        os.close(self._ours)
        self._process.wait()


def finished(frames, part=list):
    """When `part` of the screen first became what it ended as."""
    return next(seconds for seconds, screen in frames if part(screen) == part(frames[-1][1]))


def tokens_and_bars(screen):
    first, last = (
        next((row for row, text in enumerate(screen) if text.startswith(mark)), 0)  # a half-drawn screen may lack it
        for mark in (" 2 Next token", " entropy")
    )
    return screen[:first] + [text[: len(screen[0]) // 2] for text in screen[first : last + 1]]


def measure(terminal):
    """Each job's target in milliseconds, and its times in seconds."""

    def repeated(key):
        return [finished(terminal.press(key)) for _ in range(ROUNDS)]

    while "30 tokens" not in terminal.press(b"")[-1][1][0]:
        pass
    edits = [terminal.press(bytes([key])) for key in TYPED]
    yield "an edit: tokens, loss and bars", 150, [finished(frames, tokens_and_bars) for frames in edits]
    yield "an edit: every pane, at the first layer", 150, list(map(finished, edits))
    terminal.press(b"\tl\t")
    yield "an edit: every pane, at the last layer", 150, repeated(b"\x7f")
    terminal.press(b"\t")
    yield "another head", 50, repeated(b"H")
    terminal.press(b"p")  # top-p sorts the whole vocabulary at every temperature
    yield "another temperature, under top-p", 50, repeated(b"T")


def run():
    for columns, rows in SIZES:
        with closing(Terminal(columns, rows)) as terminal:
            for job, target, times in measure(terminal):
                median = statistics.median(times)
                took = f"{duration(median)} (slowest {duration(max(times))})"
                ratio = f"{target / 1000 / median:.1f}×"
                report(f"`explore` at {columns}×{rows}, {job}", "the target", f"{target} ms", took, ratio)
