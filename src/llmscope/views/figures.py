"""Pictures as SVG and HTML files that need nothing else: no script, no font, no request.

Every span is placed on the character grid by itself, and blocks are drawn as shapes, so that the figure
looks the same in whichever monospaced font the reader has.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from html import escape
from itertools import islice
from typing import BinaryIO

from rich.cells import cell_len
from rich.style import Style

from llmscope.errors import Error
from llmscope.views.drawing.lines import Canvas, Line, Span, Surface, width_of
from llmscope.views.drawing.numbers import Valued

WIDTH = 90  # cells, unless $COLUMNS says otherwise
MOST_LINES = 20_000
CELL_WIDTH, CELL_HEIGHT, BASELINE, MARGIN = 9, 20, 15, 14  # pixels
INK, PAPER = "#1e1e1e", "#ffffff"
FONT = "font-family:ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;font-size:15px;white-space:pre"
EIGHTHS = "▏▎▍▌▋▊▉█"
BAR = re.compile(f"█*[{EIGHTHS}]")
PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ margin: 2em; background: {paper} }}
g:hover rect {{ stroke: #d9730d; stroke-width: 2 }}
</style>
{figure}</html>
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


def svg(lines: Iterable[Line]) -> str:
    rows = list(lines)
    width, height = max(map(width_of, rows), default=0) * CELL_WIDTH + 2 * MARGIN, len(rows) * CELL_HEIGHT + 2 * MARGIN
    shapes = "\n".join("".join(_row(spans, MARGIN + at * CELL_HEIGHT)) for at, spans in enumerate(rows) if spans)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'xml:space="preserve" fill="{INK}" style="{FONT}">\n'
        f'<rect width="{width}" height="{height}" rx="6" fill="{PAPER}"/>\n{shapes}\n</svg>\n'
    )


def html(lines: Iterable[Line], title: str) -> str:
    return PAGE.format(title=escape(title), paper=PAPER, figure=svg(lines))


def _row(spans: Line, top: int) -> Iterator[str]:
    left = MARGIN
    for span in spans:
        width = width_of([span]) * CELL_WIDTH
        shapes = "".join(_shapes(span, left, top, width))
        yield f"<g><title>{span.text.exact}</title>{shapes}</g>" if isinstance(span.text, Valued) else shapes
        left += width


def _shapes(span: Span, left: int, top: int, width: int) -> Iterator[str]:
    ink, background = _paint(span.style)
    if background or isinstance(span.text, Valued):
        fill = f'fill="{background}" shape-rendering="crispEdges"' if background else 'fill-opacity="0"'
        yield f'<rect x="{left}" y="{top}" width="{width}" height="{CELL_HEIGHT}" {fill}/>'
    if BAR.fullmatch(span.text):
        length = width - CELL_WIDTH * (7 - EIGHTHS.index(span.text[-1])) / 8
        yield f'<rect x="{left}" y="{top + 3}" width="{length:g}" height="{CELL_HEIGHT - 6}"{ink}/>'
    elif text := span.text.strip(" "):
        start = left + CELL_WIDTH * (len(span.text) - len(span.text.lstrip(" ")))
        fit = f' textLength="{cell_len(text) * CELL_WIDTH}"' if len(text) > 1 else ""
        yield f'<text x="{start}" y="{top + BASELINE}"{fit}{ink}>{escape(text, quote=False)}</text>'


@cache
def _paint(style: str) -> tuple[str, str | None]:
    """The attributes of a style's text, and its background colour."""
    parsed = Style.parse(style)
    ink = f' fill="{parsed.color.get_truecolor().hex}"' if parsed.color else ""
    weight = ' font-weight="bold"' if parsed.bold else ""
    return ink + weight, parsed.bgcolor.get_truecolor().hex if parsed.bgcolor else None
