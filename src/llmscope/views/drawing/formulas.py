"""Textbook formulas with real numbers in them, shared by every view that explains one."""

import math
import sys
from collections.abc import Iterator, Sequence
from decimal import MAX_EMAX, Context, Decimal

from llmscope.schema.results import in_units, unit_name
from llmscope.views.drawing.lines import Canvas, Cell, Line, Span, faint, flowed, line, prose, strong, width_of
from llmscope.views.drawing.numbers import MISSING, decimal, from_log, percent, significant
from llmscope.views.drawing.table import Bar, Column, bars, table, text


def softmax(
    labels: Sequence[Cell],
    logits: Sequence[float],
    temperature: float,
    largest: float,
    total: float,
    others: int,
    canvas: Canvas,
    others_sum: float | None = None,
) -> Iterator[Line]:
    """`total` is the sum of the exponentials, over these logits and over `others` that are not listed.

    Give `others_sum` where it is known: as a difference from `total`, a very small one is lost.
    """
    exps = [math.exp((logit - largest) / temperature) for logit in logits]
    rest = [others_sum or max(0.0, total - sum(exps))] if others else []
    blank = [""] * (len(rest) + 1)
    yield from prose("p = exp(logit / T − max) / sum", canvas.width, "bold")
    yield from prose(
        f"T is {temperature:g}. Taking off the largest, max = {decimal(largest / temperature, 3)}, "
        "changes no probability and keeps exp from overflowing.",
        canvas.width,
    )
    yield []
    columns = [
        text("", [*labels, *[faint(f"{others:,} others")] * len(rest), strong("sum")]),
        Column("logit", [*(decimal(logit, 3) for logit in logits), *blank]),
        Column("÷ T", [*(decimal(logit / temperature, 3) for logit in logits), *blank], spare=2),
        Column("− max", [*(decimal((logit - largest) / temperature, 3) for logit in logits), *blank], spare=2),
        Column("exp", [*map(significant, exps + rest), strong(significant(total))], spare=1),
        Column("÷ sum", [*(percent(each / total) for each in exps + rest), "100.00%"]),
        bars([*(Bar(each / (max(exps) or 1)) for each in exps), *blank], spare=3),
    ]
    yield from table(columns, canvas.width)


def chain_rule(labels: Sequence[str], losses: Sequence[float | None], bits: bool, canvas: Canvas) -> Iterator[Line]:
    """`losses` are in nats, and None for a token that is only read."""
    log, power = ("log₂", "2^") if bits else ("ln", "e^")
    so_far, products = 0.0, []
    for loss in losses:
        so_far += loss or 0
        products.append(MISSING if loss is None else from_log(-so_far))
    yield from prose(f"loss = −{log} p, where p is the token's probability after all before it", canvas.width, "bold")
    yield []
    columns = [
        text("token", labels),
        Column("p", [MISSING if loss is None else from_log(-loss) for loss in losses]),
        Column(f"−{log} p", [MISSING if loss is None else decimal(in_units(loss, bits), 4) for loss in losses]),
        Column("product so far", products, spare=1),
    ]
    yield from table(columns, canvas.width)
    scored = [loss for loss in losses if loss is not None]
    if not scored:
        return
    total = in_units(so_far, bits)
    mean = total / len(scored)

    def worked(name: str, terms: list[str], operator: str, outcome: str) -> Iterator[Line]:
        terms = terms if len(terms) <= 12 else [*terms[:5], "…", *terms[-2:]]
        spans = [Span(f"{operator if at else ''} {term} ") for at, term in enumerate(terms)]
        return hanging(f"{name:<11}=", [*spans, strong(f"= {outcome}")], canvas.width)

    yield []
    yield from worked("P(text)", [from_log(-loss) for loss in scored], "×", from_log(-so_far))
    terms = [decimal(in_units(loss, bits), 4) for loss in scored]
    yield from worked("total", terms, "+", f"{decimal(total, 4)} {unit_name(bits)}")
    yield from worked(
        "loss", [decimal(total, 4), str(len(scored))], "÷", f"{decimal(mean, 4)} {unit_name(bits)} a token"
    )
    yield from worked("perplexity", [f"{power}{decimal(mean, 4)}"], "", _exp(so_far / len(scored)))


def _exp(power: float) -> str:
    """Also where a float would overflow."""
    if power < math.log(sys.float_info.max) or math.isinf(power):
        return decimal(math.exp(power))
    return f"{Context(Emax=MAX_EMAX, traps=[]).exp(Decimal(power)):.2e}"


def hanging(label: str, spans: Line, width: int) -> Iterator[Line]:
    """Spans that wrap beside a label; or below it and between words, if one is too wide for that."""
    room = width - len(label)
    if all(width_of([span]) <= room for span in spans):
        for at, part in enumerate(flowed(spans, room)):
            yield line(faint(" " * len(label) if at else label), part)
    else:
        yield [faint(label)]
        yield from flowed((Span(f" {word}", span.style) for span in spans for word in span.text.split()), width)
