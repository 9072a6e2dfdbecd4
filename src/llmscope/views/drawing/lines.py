"""Styled text, measured in terminal cells."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

from llmscope.schema.results import ModelInfo

# These read well on both dark and light backgrounds.
FAINT = "#858585"
ACCENT = "#2a9d8f"
MARKED = "bold #d9730d"
STRONG = "bold"
GUTTER = 3  # cells between blocks that stand side by side


class Span(NamedTuple):
    text: str
    style: str = ""  # in Rich's words


Line = list[Span]
Cell = str | Span | Line


class Canvas(NamedTuple):
    width: int
    colour: bool
    alone: bool = True  # there is only one input, so it can be shown at length
    models: dict[str, ModelInfo] = {}
    live: bool = False  # it is on a screen, where text can appear as it is written

    def narrowed(self, width: int) -> "Canvas":
        return self._replace(width=width)


class Surface:
    """What pictures are drawn on: a terminal or a figure. Only a screen shows work in progress."""

    canvas: Canvas

    def draw(self, lines: Iterable[Line]) -> None:
        raise NotImplementedError

    def write(self, spans: Line) -> None:
        """Text that goes on from where the last left off."""

    def redraw(self, lines: Iterable[Line]) -> None:
        """Lines that take the place of the last ones drawn this way, until `draw` replaces them for good."""

    def close(self) -> None:
        """The picture is whole."""


def line(*cells: Cell) -> Line:
    spans: Line = []
    for cell in cells:
        spans += cell if isinstance(cell, list) else [Span(cell) if isinstance(cell, str) else cell]
    return spans


def faint(text: str) -> Span:
    return Span(text, FAINT)


def strong(text: str) -> Span:
    return Span(text, STRONG)


def width_of(spans: Line) -> int:
    return sum(len(span.text) if span.text.isascii() else cell_len(span.text) for span in spans)


def clipped(spans: Line, width: int) -> Line:
    """Cut to a width, with an ellipsis. Never for numbers."""
    if width_of(spans) <= width:
        return spans
    kept: Line = []
    room = width - 1
    for span in spans:
        if (size := cell_len(span.text)) > room:
            return [*kept, Span(set_cell_size(span.text, max(0, room)), span.style), faint("…")]
        kept.append(span)
        room -= size
    return kept


def ending(spans: Line, width: int) -> Line:
    """As many of the last spans as fit."""
    if width_of(spans[-width - 1 :]) <= width and len(spans) <= width + 1:
        return spans
    kept: Line = []
    for span in reversed(spans):
        if width_of([span, *kept]) >= width:
            break
        kept.insert(0, span)
    return [faint("…"), *kept]


def as_many_as_fit(entries: Iterable[Line], width: int) -> Line:
    """The first entries in a row, none of them cut."""
    spans: Line = []
    for entry in entries:
        if spans and width_of(spans + entry) + 2 > width:
            break
        spans += line("  " if spans else "", entry)
    return spans


def padded(spans: Line, width: int, right: bool = False) -> Line:
    gap = [Span(" " * missing)] if (missing := width - width_of(spans)) > 0 else []
    return gap + spans if right else spans + gap


def heading(left: Line, right: str, width: int) -> list[Line]:
    """What is shown on the left, and its settings on the right, or below if there is no room."""
    width = min(width, max(78, width_of(left) + len(right) + 4))
    if width_of(left) + cell_len(right) + 2 <= width:
        return [[*padded(left, width - cell_len(right)), faint(right)]]
    return [clipped(left, width), *prose(right, width)]


def prose(text: str, width: int, style: str = FAINT) -> list[Line]:
    return [[Span(part, style)] for part in textwrap.wrap(text, min(width, 100), break_on_hyphens=False)]


def flowed(spans: Iterable[Span], width: int, breaks: Callable[[Span], bool] = lambda _: False) -> Iterator[Line]:
    """Lines that break between spans, and after each for which `breaks` is true."""
    current: Line = []
    used = 0
    for whole in spans:
        size = cell_len(whole.text)
        for span in [whole] if size <= width else [Span(part, whole.style) for part in chop_cells(whole.text, width)]:
            size = size if span is whole else cell_len(span.text)
            if current and used + size > width:
                yield current
                current, used = [], 0
            current.append(span)
            used += size
        if breaks(whole):
            yield current
            current, used = [], 0
    if current:
        yield current


def side_by_side(blocks: Sequence[Callable[[Canvas], Iterable[Line]]], canvas: Canvas, least: int) -> Iterator[Line]:
    """Draw blocks in columns at least `least` wide. Those that do not fit go below."""
    across = max(1, min(len(blocks), (canvas.width + GUTTER) // (least + GUTTER)))
    across = -(-len(blocks) // -(-len(blocks) // across))  # 2 and 2 rather than 3 and 1
    narrow = canvas.narrowed((canvas.width + GUTTER) // across - GUTTER)
    for first in range(0, len(blocks), across):
        drawn = [list(block(narrow)) for block in blocks[first : first + across]]
        widths = [max(map(width_of, lines), default=0) + GUTTER for lines in drawn[:-1]] + [0]
        if first:
            yield []
        for parts in zip_longest(*drawn):
            yield [span for part, width in zip(parts, widths, strict=True) for span in padded(part or [], width)]
