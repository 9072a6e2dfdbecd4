"""Pictures put on a terminal, or into a text file, through Rich."""

import io
from collections.abc import Iterable
from functools import cache
from typing import BinaryIO

from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style

from llmscope.schema.results import ModelInfo
from llmscope.views.drawing.lines import Canvas, Line


class Terminal:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        console = Console(file=io.StringIO(), force_terminal=stream.isatty() or None)
        self._system = (
            None if console.no_color or console.is_dumb_terminal else COLOR_SYSTEMS.get(console.color_system or "")
        )
        # Sixteen colours cannot make an even scale.
        self._colour = self._system is not None and console.color_system in ("256", "truecolor")
        self.width = max(10, console.width - 2)  # less a margin on each side
        self._codes = cache(self._codes_for)

    def canvas(self, alone: bool, models: dict[str, ModelInfo]) -> Canvas:
        return Canvas(self.width, self._colour, alone, models)

    def draw(self, lines: Iterable[Line]) -> None:
        for spans in lines:
            self._stream.write(f" {self._painted(spans)}".rstrip(" ").encode() + b"\n")
        self._stream.flush()

    def write(self, spans: Line) -> None:
        """Text that goes on from where the last left off."""
        self._stream.write(self._painted(spans).encode())

    def _painted(self, spans: Line) -> str:
        return "".join([text.join(self._codes(style)) if style and text else text for text, style in spans])

    def _codes_for(self, style: str) -> list[str]:
        """What goes before and after text in a style."""
        return Style.parse(style).render("\0", color_system=self._system).split("\0")
