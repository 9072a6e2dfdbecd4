"""The one colour scale, viridis, which is even to the eye; shades take its place where there is no colour."""

import math
from functools import cache

from llmscope.views.drawing.lines import ACCENT, Canvas, Line, Span, faint
from llmscope.views.drawing.numbers import valued

VIRIDIS = ("440154", "472d7b", "3b528b", "2c728e", "21918c", "28ae80", "5ec962", "addc30", "fde725")
SHADES = "·░▒▓█"
STEPS = 64


@cache
def _style(step: int) -> str:
    at, part = divmod(min(step / STEPS, 0.9999) * (len(VIRIDIS) - 1), 1)
    low, high = (bytes.fromhex(VIRIDIS[int(at) + offset]) for offset in (0, 1))
    background = bytes(round(a + (b - a) * part) for a, b in zip(low, high, strict=True))
    return f"{'#000000' if step > 0.55 * STEPS else '#ffffff'} on #{background.hex()}"


class Scale:
    """Maps values from `low` to `high` onto the colours. Values beyond take the ends."""

    def __init__(self, canvas: Canvas, low: float, high: float) -> None:
        self._colour, self._width, self.low, self.high = canvas.colour, canvas.width, low, high
        self._range = high - low or 1.0

    def _level(self, value: float) -> float:
        return min(1.0, max(0.0, (value - self.low) / self._range))

    def style(self, value: float | None) -> str:
        return _style(round(self._level(value) * STEPS)) if self._colour and value is not None else ""

    def painted(self, text: str, value: float | None) -> Span:
        return Span(valued(text, value), self.style(value))

    def shade(self, value: float) -> str:
        return SHADES[round(self._level(value) * (len(SHADES) - 1))]

    def cell(self, value: float, width: int, text: str = "") -> Span:
        """A heatmap's cell, with any text centred in it."""
        if math.isnan(value):
            return faint("–".center(width))
        if self._colour:
            return self.painted(text.center(width), value)
        shade = self.shade(value)
        return Span(text.rjust(width - 1) + shade if len(text) > 1 else text.ljust(width, shade))

    def legend(self, low: str, high: str) -> Line:
        room = max(2, min(16, self._width - len(low) - len(high) - 2))
        steps = room if self._colour else min(room, len(SHADES))
        cells = [self.cell(self.low + self._range * step / (steps - 1), room // steps) for step in range(steps)]
        swatches = [Span(str(text), style) for text, style in cells]  # plain text, since they are not data
        return [faint(f"{low} "), *swatches, faint(f" {high}")]


def bar(share: float, width: int, style: str = ACCENT) -> Span:
    """A bar to an eighth of a cell."""
    full, eighths = divmod(round(min(1.0, max(0.0, share)) * width * 8), 8)
    return Span("█" * full + " ▏▎▍▌▋▊▉"[eighths].strip(), style)
