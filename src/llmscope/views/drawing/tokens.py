"""Tokens in a row, so that the cuts between them show."""

from collections.abc import Iterable, Iterator
from itertools import cycle

from llmscope.schema.results import Tokens
from llmscope.views import escapes
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import Canvas, Line, Span, faint, flowed
from llmscope.views.drawing.numbers import valued

CHIPS = tuple(f"#1a1a1a on {colour}" for colour in ("#a8d8f0", "#f6d28b", "#b9e2b0", "#e6bfe8", "#f4b6ab"))
DIVIDER = faint("│")


def divided(pieces: Iterable[bytes], style: str = "") -> Line:
    """The│␣capital│␣of"""
    return [span for piece in pieces for span in (DIVIDER, Span(escapes.token(piece), style))][1:]


def chips(tokens: Tokens, canvas: Canvas, styles: Iterable[str] | None = None) -> Line:
    if not canvas.colour:
        return divided(tokens.pieces)
    styled = zip(tokens.pieces, tokens.ids, styles or cycle(CHIPS), strict=False)
    return [Span(valued(escapes.token(piece), id), style) for piece, id, style in styled]


def heated(labels: Iterable[str], values: Iterable[float | None], scale: Scale, canvas: Canvas) -> Line:
    """Each label on its value's colour; without colour, each followed by its shade."""
    pairs = zip(labels, values, strict=True)
    if canvas.colour:
        return [scale.painted(label, value) for label, value in pairs]
    return [Span(label + ("│" if value is None else scale.shade(value))) for label, value in pairs]


def paragraphs(spans: Line, canvas: Canvas) -> Iterator[Line]:
    """Wrapped between tokens, with a new line wherever the text has one."""
    return flowed(spans, canvas.width, breaks=lambda span: span.text.rstrip("│·░▒▓█").endswith("↵"))
