"""How a vector is named in a picture."""

from llmscope.schema.vectors import Subject
from llmscope.views import escapes
from llmscope.views.drawing.lines import MARKED, STRONG, Line, Span, clipped, ending, faint, line, width_of
from llmscope.views.drawing.tokens import divided

LONGEST = 200  # characters or tokens of a name that are looked at; no terminal shows more


def name(subject: Subject, width: int, style: str = STRONG) -> Line:
    """A word as its tokens, a text as itself, and a word in context with as much around it as fits."""
    pieces = subject.tokens.pieces[:LONGEST]
    if subject.around is None:
        is_word = subject.kind == "table" or (subject.kind == "layer" and len(subject.text.split()) == 1)
        return clipped(divided(pieces, style) if is_word else [Span(_prose(subject.text[:LONGEST]), style)], width)
    word = clipped(line(faint("["), divided(pieces, MARKED), faint("]")), width)
    before, after = ([Span(_prose(char)) for char in side] for side in subject.around)
    room = width - width_of(word)
    left = ending(before, room - min(width_of(after), room // 3)) if room > 1 else []
    return line(left, word, clipped(after, rest) if (rest := room - width_of(left)) > 0 else [])


def origin(subject: Subject, layer: int | None) -> list[str]:
    """Where a vector comes from, unless that is the embedding matrix."""
    return ["sentence vector"] if subject.kind == "sentence" else [] if layer is None else [f"layer {layer}"]


def plain(spans: Line) -> str:
    return "".join(span.text for span in spans)


def _prose(text: str) -> str:
    return escapes.printable(text.replace("\n", "↵"))
