"""Pictures as SVG and HTML files that need nothing else: no script, no font, no request.

Text is pinned to the character grid in short runs, and bars and frames are drawn as shapes, so that a figure
looks the same in whichever monospaced font the reader has.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from html import escape
from itertools import groupby, islice
from typing import BinaryIO, NamedTuple

import regex
from rich.cells import cell_len
from rich.style import Style

from llmscope.errors import Error
from llmscope.views.drawing.lines import FAINT, Canvas, Line, Span, Surface, width_of
from llmscope.views.drawing.numbers import Valued

WIDTH = 90  # cells, unless $COLUMNS says otherwise
MOST_LINES = 20_000
CELL_WIDTH, CELL_HEIGHT, BASELINE, MARGIN = 9, 20, 15, 14  # pixels
INK, FAINT_INK, PAPER = "#1e1e1e", "#6e6e6e", "#ffffff"  # a terminal's faint has to suit a dark background too
FONT = "ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace"

EIGHTHS = "▏▎▍▌▋▊▉█"
BAR = regex.compile(f"█*[{EIGHTHS}]")
CELL_VALUE = regex.compile(r" *[-+<]?([0-9]*\.[0-9]+|[0-9]+%) *")
# Paths from the middle of a cell. A font's own frame characters would leave gaps between lines.
ACROSS, UPRIGHT, LEFT, RIGHT, UP, DOWN = "m-4.5 0h9m-4.5 0", "m0-10v20m0-10", "h-4.5", "h4.5", "v-10", "v10"
STROKES = {
    "│": UPRIGHT,
    "┼": UPRIGHT + ACROSS,
    "├": UPRIGHT + RIGHT,
    "┤": UPRIGHT + LEFT,
    "┬": ACROSS + DOWN,
    "┴": ACROSS + UP,
    "┌": "m4.5 0" + LEFT + DOWN,
    "┐": "m-4.5 0" + RIGHT + DOWN,
    "└": "m4.5 0" + LEFT + UP,
    "┘": "m-4.5 0" + RIGHT + UP,
    "╭": "m4.5 0q-4.5 0-4.5 5v5",
    "╮": "m-4.5 0q4.5 0 4.5 5v5",
    "╰": "m4.5 0q-4.5 0-4.5-5v-5",
    "╯": "m-4.5 0q4.5 0 4.5-5v-5",
}
RUN = regex.compile(
    r"""
      (?P<rule> ─+ | ┈+ )
    | (?P<stroke> [{strokes}] )
    | (?P<plain> {plain} (?: [ ]? {plain} )* )
    # A phrase in another script keeps its joins and its direction, but cannot take its neighbours along.
    | (?P<phrase> {letter} (?: [ ]? {letter} )* )
    | (?P<gap> [ ]+ )
    | \X
    """.format(
        strokes="".join(STROKES),
        plain=r"(?: [!-~¡-ɏͰ-ԯ␣↵–−…] (?! \p{M} ) )",
        letter=r"(?: (?! [\p{Latin}\p{Greek}\p{Cyrillic}\p{EA=W}\p{EA=F}] ) \p{L} \p{M}* )",
    ),
    regex.VERBOSE,
)
NOT_IN_XML = regex.compile(r"[\p{Cc}\p{Cs}\ufffe\uffff]")

PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ position: relative; margin: 3em; background: {paper} }}
data {{ position: absolute; height: {height}px }}
data:hover {{ outline: 2px solid #d9730d; z-index: 1 }}
data:hover::after {{
  content: attr(value); position: absolute; bottom: 130%; padding: 4px 8px; border-radius: 4px; pointer-events: none;
  font: 14px {font}; white-space: pre; color: {paper}; background: {ink}
}}
</style>
{figure}{values}</html>
"""


class Figure(Surface):
    def __init__(self, stream: BinaryIO, kind: str, title: str) -> None:
        self._stream, self._kind, self._title = stream, kind, title
        self._lines: list[Line] = []
        columns = os.environ.get("COLUMNS", "")
        self.canvas = Canvas(max(10, int(columns) - 2) if columns.isdecimal() else WIDTH, colour=True)

    def draw(self, lines: Iterable[Line]) -> None:
        self._lines += islice(lines, MOST_LINES + 1 - len(self._lines))
        if len(self._lines) > MOST_LINES:
            raise Error(f"a figure holds at most {MOST_LINES:,} lines. Give less input, or write rows instead.")

    def close(self) -> None:
        self._stream.write((svg(self._lines) if self._kind == "svg" else html(self._lines, self._title)).encode())


class Box(NamedTuple):
    """A span and its place, in pixels."""

    span: Span
    left: int
    top: int
    width: int


def svg(lines: Sequence[Line]) -> str:
    rows = list(_placed(lines))
    width = MARGIN + max((box.left + box.width for row in rows for box in row if _shows(box.span)), default=MARGIN)
    height = len(rows) * CELL_HEIGHT + 2 * MARGIN
    # All backgrounds go first, or one would cover the edge of the letter before it.
    backgrounds = "".join(shape for row in rows for shape in _backgrounds(row))
    marks = "".join("".join(shape for box in row for shape in _marks(box)) + "\n" for row in rows if row)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="{FONT}" font-size="15" fill="{INK}" style="font-variant-ligatures:none">\n'
        f'<rect width="{width}" height="{height}" rx="6" fill="{PAPER}"/>\n'
        f'<g shape-rendering="crispEdges">{backgrounds}</g>\n{marks}</svg>\n'
    )


def html(lines: Sequence[Line], title: str) -> str:
    """The SVG, with an invisible element over everything that has a value."""
    values = "".join(value for row in _placed(lines) for value in _values(row))
    return PAGE.format(
        title=escape(title), figure=svg(lines), values=values, font=FONT, ink=INK, paper=PAPER, height=CELL_HEIGHT
    )


def _placed(lines: Sequence[Line]) -> Iterator[list[Box]]:
    for at, spans in enumerate(lines):
        row, left = [], MARGIN
        for span in spans:
            if width := width_of([span]) * CELL_WIDTH:
                row.append(Box(span, left, MARGIN + at * CELL_HEIGHT, width))
                left += width
        yield row


def _shows(span: Span) -> bool:
    return not span.text.isspace() or _paint(span.style).background is not None


def _values(row: list[Box]) -> Iterator[str]:
    """A bar has the value of the last number before it."""
    exact = None
    for (text, _), left, top, width in row:
        exact = text.exact if isinstance(text, Valued) else exact
        if exact is not None and (isinstance(text, Valued) or BAR.fullmatch(text)):
            yield f'<data value="{exact}" style="left:{left}px;top:{top}px;width:{width}px"></data>\n'


def _backgrounds(row: list[Box]) -> Iterator[str]:
    for colour, same in groupby(row, lambda box: _paint(box.span.style).background):
        if colour:
            boxes = list(same)
            left, top, width = boxes[0].left, boxes[0].top, sum(box.width for box in boxes)
            yield f'<path d="M{left} {top}h{width}v{CELL_HEIGHT}H{left}" fill="{colour}"/>'


def _marks(box: Box) -> Iterator[str]:
    (text, style), left, top, width = box
    ink, background, bold = _paint(style)
    if background and CELL_VALUE.fullmatch(text):  # a terminal can only centre it to the nearest cell
        text = text.strip()
        left += (width - len(text) * CELL_WIDTH) // 2
    if BAR.fullmatch(text):
        length = width - CELL_WIDTH * (7 - EIGHTHS.index(text[-1])) / 8
        yield f'<rect x="{left}" y="{top + 3}" width="{length:g}" height="{CELL_HEIGHT - 6}" fill="{ink}"/>'
        return
    look = f' fill="{ink}"' * (ink != INK) + ' font-weight="bold"' * bold
    middle, pen = top + CELL_HEIGHT / 2 + 0.5, f'fill="none" stroke="{ink}"'
    for run in RUN.finditer(text):
        width = cell_len(run[0]) * CELL_WIDTH
        if run["rule"]:
            dashes = ' stroke-dasharray="1.5 3"' * (run[0][0] == "┈")
            yield f'<path d="M{left} {middle:g}h{width}" {pen}{dashes}/>'
        elif run["stroke"]:
            yield f'<path d="M{left + CELL_WIDTH / 2:g} {middle:g}{STROKES[run[0]]}" {pen}/>'
        elif not run["gap"]:
            words = escape(NOT_IN_XML.sub("\ufffd", run[0]), quote=False)
            yield f'<text {_fitted(run, left, width)} y="{top + BASELINE}"{look}>{words}</text>'
        left += width


def _fitted(run: regex.Match[str], left: int, width: int) -> str:
    """Letters are spaced to fill their cells, but those that may join are stretched, and a lone sign is centred."""
    if run["plain"]:
        return f'x="{left}"' + f' textLength="{width}"' * (width > CELL_WIDTH)
    if run["phrase"] and width > CELL_WIDTH:
        return f'x="{left}" textLength="{width}" lengthAdjust="spacingAndGlyphs"'
    return f'x="{left + width / 2:g}" text-anchor="middle"'


class Paint(NamedTuple):
    ink: str
    background: str | None
    bold: bool


@cache
def _paint(style: str) -> Paint:
    parsed = Style.parse(style.replace(FAINT, FAINT_INK))
    ink, background = (colour.get_truecolor().hex if colour else None for colour in (parsed.color, parsed.bgcolor))
    return Paint(ink or INK, background, bool(parsed.bold))
