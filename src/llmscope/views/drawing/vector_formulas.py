"""Textbook formulas on vectors with real numbers in them, shared by every view that explains one.

Labels are drawn as they are given, so users' and models' text goes through `escapes` first.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from llmscope.views.drawing.formulas import hanging
from llmscope.views.drawing.lines import Canvas, Cell, Line, Span, faint, line, prose, strong, width_of
from llmscope.views.drawing.numbers import counted, decimal, percent, significant
from llmscope.views.drawing.table import GAP, LEAST_TEXT, Bar, Column, bars, table, text

Vector = Sequence[float]
MOST_DIMENSIONS = 12  # of a vector that are written out, however wide the terminal
MOST_KEYS = 12  # beyond this, the keys with the least weight are added up into one row


class Key(NamedTuple):
    """One position that a query may look at."""

    label: Cell
    key: Vector
    value: Vector
    dot: float  # q·k
    weight: float  # after the softmax
    masked: bool = False
    bias: float | None = None  # added to the score after the scale and the soft-cap, as ALiBi does


def cosine(labels: Sequence[Cell], a: Vector, b: Vector, canvas: Canvas) -> Iterator[Line]:
    """The cosine of the angle between two vectors, worked out. `labels` names `a` and `b`."""
    products = [x * y for x, y in zip(a, b, strict=True)]
    dot, norm_a, norm_b = math.fsum(products), math.hypot(*a), math.hypot(*b)
    yield from prose("cosine = a·b / (|a| × |b|)", canvas.width, "bold")
    yield []
    names = [line(faint("a "), labels[0]), line(faint("b "), labels[1]), line(faint("a × b"))]
    yield from vectors(names, [a, b, products], canvas)
    yield []
    yield from equation("a·b", sum_of(map(factor, products[:MOST_DIMENSIONS]), len(a)), number(dot), canvas)
    for name, vector, norm in (("|a|", a, norm_a), ("|b|", b, norm_b)):
        squares = sum_of((f"{factor(each)}²" for each in vector[:MOST_DIMENSIONS]), len(vector))
        yield from equation(name, f"√({squares})", number(norm), canvas)
    if not (norm_a and norm_b):
        yield from prose("A vector of zeros has no direction, so there is no cosine.", canvas.width)
        return
    value = max(-1.0, min(1.0, math.fsum(x / norm_a * (y / norm_b) for x, y in zip(a, b, strict=True))))
    yield from equation("cosine", f"{number(dot)} ÷ ({number(norm_a)} × {number(norm_b)})", decimal(value, 4), canvas)
    yield from equation("angle", f"arccos {decimal(value, 4)}", f"{math.degrees(math.acos(value)):.1f}°", canvas)


def attention(
    label: Cell,
    query: Vector,
    keys: Sequence[Key],
    output: Vector,
    canvas: Canvas,
    *,
    scale: float,
    softcap: float | None = None,
) -> Iterator[Line]:
    """One query against its keys. `scale` multiplies q·k: usually 1/√d, and 1 where there is none."""
    heaviest = sorted(range(len(keys)), key=lambda at: (keys[at].masked, -keys[at].weight))
    cut = MOST_KEYS if len(keys) > MOST_KEYS + 1 else len(keys)
    shown, rest = [keys[at] for at in sorted(heaviest[:cut])], [keys[at] for at in heaviest[cut:]]

    score = "q·k" if scale == 1 else "q·k × scale"
    score = score if softcap is None else f"cap × tanh({score} / cap)"
    score += " + bias" * any(key.bias is not None for key in keys) + " + mask" * any(key.masked for key in keys)
    yield from prose(f"output = Σ weight × v, where weights = softmax({score})", canvas.width, "bold")
    yield from prose(_settings(keys, len(query), scale, softcap), canvas.width)
    yield []
    names = [line(strong("q "), label), *(line(faint("k "), key.label) for key in shown)]
    yield from vectors(names, [query, *(key.key for key in shown)], canvas)
    yield []
    yield from _weights(shown, rest, scale, softcap, canvas)
    yield []
    yield from _weighted_values([key for key in shown if not key.masked], rest, output, canvas)


def _settings(keys: Sequence[Key], size: int, scale: float, softcap: float | None) -> str:
    usual = f"1/√{size} = " if math.isclose(scale, size**-0.5, rel_tol=1e-6) else ""
    parts = ["The scores are not scaled." if scale == 1 else f"The scale is {usual}{significant(scale)}."]
    if softcap is not None:
        parts.append(f"The soft-cap keeps them within ±{softcap:g}.")
    if masked := sum(key.masked for key in keys):
        parts.append(f"The mask adds −∞ for {counted(masked, 'key')}, which leaves no weight there.")
    return " ".join(parts)


def _weights(shown: list[Key], rest: list[Key], scale: float, softcap: float | None, canvas: Canvas) -> Iterator[Line]:
    others = [math.fsum(key.weight for key in rest)] if rest else []
    blank = [""] * (len(others) + 1)

    def step(title: str, values: list[float], spare: int) -> Column:
        return Column(title, [*map(alike(values), values), *blank], spare=spare)

    scores = [key.dot * scale for key in shown]
    steps = [step("q·k", [key.dot for key in shown], spare=0)]
    if scale != 1:
        steps.append(step("× scale", scores, spare=2))
    if softcap is not None:
        scores = [softcap * math.tanh(score / softcap) for score in scores]
        steps.append(step("capped", scores, spare=2))
    if any(key.bias is not None for key in shown):
        scores = [score + (key.bias or 0) for score, key in zip(scores, shown, strict=True)]
        steps.append(step("+ bias", scores, spare=2))
    if any(key.masked for key in shown):
        written = zip(map(alike(scores), scores), shown, strict=True)
        steps.append(Column("+ mask", [*("−∞" if key.masked else score for score, key in written), *blank], spare=1))
    weights = [key.weight for key in shown]
    columns = [
        text("key", [*(key.label for key in shown), *[faint(f"{len(rest):,} others")] * len(others), strong("sum")]),
        *steps,
        Column("softmax", [*map(percent, weights + others), strong(percent(math.fsum(weights + others)))]),
        bars([*(Bar(weight / (max(weights) or 1)) for weight in weights), *blank], spare=3),
    ]
    return table(columns, canvas.width)


def _weighted_values(shown: list[Key], rest: list[Key], output: Vector, canvas: Canvas) -> Iterator[Line]:
    yield from vectors([line(faint("v "), key.label) for key in shown], [key.value for key in shown], canvas)
    yield []
    names = [line(faint(f"{key.weight:.3f} × v "), key.label) for key in shown]
    rows: list[Vector] = [[key.weight * each for each in key.value] for key in shown]
    if rest:
        names.append(line(faint(f"{len(rest):,} others")))
        rows.append([math.fsum(key.weight * key.value[at] for key in rest) for at in range(len(output))])
    yield from vectors([*names, strong("output")], [*rows, output], canvas, total=True)


def vectors(labels: Sequence[Cell], rows: Sequence[Vector], canvas: Canvas, total: bool = False) -> Iterator[Line]:
    """A row for each vector, with as many dimensions as fit. With `total`, the last row stands out."""
    if not rows:
        return
    size = len(rows[0])
    written = alike([each for row in rows for each in row[:MOST_DIMENSIONS]])
    cells = [[written(each) for each in row[:MOST_DIMENSIONS]] for row in rows]
    wide = max(len(cell) for row in cells for cell in row)
    room = (
        canvas.width - GAP - 1 - min(2 * LEAST_TEXT, canvas.width // 3, max(width_of(line(label)) for label in labels))
    )
    count = size
    if size > MOST_DIMENSIONS or size * (wide + GAP) > room:
        count = max(1, min(MOST_DIMENSIONS, (room - GAP - len(f"… {size - 1:,} more")) // (wide + GAP)))
    styles = [""] * (len(rows) - 1) + ["bold" if total else ""]
    columns = [
        Column("", [Span(row[at].rjust(wide), style) for row, style in zip(cells, styles, strict=True)])
        for at in range(count)
    ]
    more = [faint(f"… {size - count:,} more"), *[faint("…")] * (len(rows) - 1)]
    rule = Column("", [faint("│")] * len(rows), spare=1)  # or a label that is a number would pass for an entry
    yield from table([text("", labels), rule, *columns, text("", more) if count < size else None], canvas.width)


def alike(values: Sequence[float]) -> Callable[[float], str]:
    """A way to write these numbers with the same few decimals, so that they line up."""
    largest = max(map(abs, values), default=0)
    if 0 < largest < 0.005 or largest >= 1e7:
        return lambda value: f"{value + 0.0:.2e}"
    most = 4 if largest < 0.1 else 3 if largest < 100 else 2
    exact = (at for at in range(most) if all(math.isclose(each, round(each, at), rel_tol=1e-12) for each in values))
    places = next(exact, most)
    return lambda value: f"{value:z.{places}f}"


def number(value: float) -> str:
    """A number in a formula: short if it is round, else to four digits or so."""
    return f"{value:z.4f}".rstrip("0").rstrip(".") if 0.1 <= abs(value) < 1e7 else f"{value:z.4g}"


def factor(value: float) -> str:
    """A number that follows an operator or takes a power."""
    return f"({number(value)})" if value < 0 else number(value)


def sum_of(first_terms: Iterable[str], count: int) -> str:
    """A sum of `count` terms. A long one is cut short."""
    terms = list(first_terms)
    return " + ".join(terms if count <= 6 else [*terms[:3], f"… {count - 3:,} more"])


def equation(name: str, working: str, outcome: str, canvas: Canvas) -> Iterator[Line]:
    """name = working = outcome, wrapped between words."""
    spans = [*(Span(f" {word}") for word in working.split()), strong(f" = {outcome}")]
    return hanging(f"{name:<7}=", spans, canvas.width)
