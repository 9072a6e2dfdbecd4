"""Pictures put on a terminal, or into a text file, through Rich."""

import io
from collections.abc import Iterable
from functools import cache
from typing import BinaryIO

from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style

from llmscope.views.drawing.lines import Canvas, Line, Surface, clipped


class Terminal(Surface):
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        console = Console(file=io.StringIO(), force_terminal=stream.isatty() or None)
        self._system = (
            None if console.no_color or console.is_dumb_terminal else COLOR_SYSTEMS.get(console.color_system or "")
        )
        # Sixteen colours cannot make an even scale.
        colour = self._system is not None and console.color_system in ("256", "truecolor")
        self.canvas = Canvas(max(10, console.width - 2), colour, live=stream.isatty())  # a margin on each side
        self._codes = cache(self._codes_for)
        self._console = console
        self._frame = 0  # lines above the cursor that the next drawing replaces

    def draw(self, lines: Iterable[Line]) -> None:
        if self._frame:
            self._stream.write(b"\r\x1b[%dA\x1b[J" % self._frame)
            self._frame = 0
        for spans in lines:
            self._stream.write(self._row(spans) + b"\n")
        self._stream.flush()

    def redraw(self, lines: Iterable[Line]) -> None:
        if not (self.canvas.live and not self._console.is_dumb_terminal and (lines := list(lines))):
            return
        width, height = self._console.size
        # The cursor cannot go back above the screen, and a line that wrapped would put the count out.
        rows = [self._row(clipped(spans, max(1, width - 2))) for spans in lines][: max(1, height - 1)]
        back = b"\r\x1b[%dA" % self._frame if self._frame else b"\r"
        below = b"\x1b[J" if len(rows) < self._frame else b""
        self._stream.write(back + b"".join(row + b"\x1b[K\n" for row in rows) + below)
        self._stream.flush()
        self._frame = len(rows)

    def write(self, spans: Line) -> None:
        self._stream.write(self._painted(spans).encode())

    def _row(self, spans: Line) -> bytes:
        return f" {self._painted(spans)}".rstrip(" ").encode()

    def _painted(self, spans: Line) -> str:
        return "".join([text.join(self._codes(style)) if style and text else text for text, style in spans])

    def _codes_for(self, style: str) -> list[str]:
        """What goes before and after text in a style."""
        return Style.parse(style).render("\0", color_system=self._system).split("\0")
