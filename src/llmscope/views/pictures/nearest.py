"""The picture that `embed --neighbors` and `similarity --analogy` share."""

from collections.abc import Iterator
from functools import partial

from llmscope.schema.vectors import Nearest
from llmscope.views import escapes
from llmscope.views.drawing import subjects
from llmscope.views.drawing.lines import MARKED, Canvas, Line, Span, clipped, faint, heading, line, side_by_side
from llmscope.views.drawing.numbers import decimal
from llmscope.views.drawing.table import Bar, Column, bars, table, text


def nearest(results: list[tuple[str, Nearest]], canvas: Canvas) -> Iterator[Line]:
    """A panel for each model, which is given by the name to show."""
    return side_by_side([partial(_panel, *each) for each in results], canvas, 36)


def _panel(model: str, result: Nearest, canvas: Canvas) -> Iterator[Line]:
    title = line(_signed(result, canvas.width - 4), faint(" ≈ ?"))
    settings = [*subjects.origin(result.terms[0].subject, result.layer), model]
    yield from heading(title, " · ".join(settings), canvas.width)
    yield []
    yield from _ranked(result, canvas)


def _signed(result: Nearest, width: int) -> Line:
    """␣king − ␣man + ␣woman"""
    spans: Line = []
    for term in result.terms:
        sign = "−" if term.sign < 0 else "+" if spans else ""
        spans += line(Span(f" {sign} " if spans else sign, MARKED), subjects.name(term.subject, width))
    return clipped(spans, width)


def _ranked(result: Nearest, canvas: Canvas) -> Iterator[Line]:
    columns = [
        Column("#", [faint(str(rank)) for rank in range(1, len(result.cosines) + 1)], spare=2),
        text("token", [escapes.token(piece) for piece in result.tokens.pieces]),
        Column("id", list(map(str, result.tokens.ids)), spare=3),
        Column("cosine", [decimal(cosine, 4) for cosine in result.cosines]),
        bars([Bar(cosine) for cosine in result.cosines]),
    ]
    return table(columns, canvas.width)
