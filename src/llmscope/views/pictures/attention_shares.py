"""Attention as shares: those of one word, or those of a chat's roles."""

import heapq
from collections.abc import Iterator

from llmscope.schema.attention import Attention, Group, Pattern
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import (
    ACCENT,
    MARKED,
    Canvas,
    Cell,
    Line,
    Span,
    faint,
    line,
    padded,
    prose,
    strong,
    width_of,
)
from llmscope.views.drawing.numbers import percent, rough_percent, whole
from llmscope.views.drawing.table import Bar, Column, bars, table, text
from llmscope.views.pictures.attention_names import labels_of

MOST_ROWS = 24  # with more than this in view, only the heaviest are listed


def one_word(request: Attention, result: Pattern, canvas: Canvas) -> Iterator[Line]:
    """The row that --from chose, or the column that --to chose."""
    [word], groups = (result.queries, result.keys) if request.from_ else (result.keys, result.queries)
    heads = [[weight for row in result.rows(nth) for weight in row] for nth in range(len(result.heads))]

    def in_view(group: Group) -> bool:
        query, key = (word, group) if request.from_ else (group, word)
        return not result.causal or key.positions[0] <= query.positions[-1]

    visible = [at for at, group in enumerate(groups) if in_view(group)]
    shown = sorted(heapq.nlargest(MOST_ROWS, visible, key=lambda at: max(weights[at] for weights in heads)))
    labels, own = labels_of(groups), [request.by != "role" and word.positions[0] in g.positions for g in groups]
    places: list[Cell] = [faint(str(groups[at].positions[0])) for at in shown]
    names: list[Cell] = [Span(labels[at], MARKED if own[at] else "") for at in shown]
    if request.head == "all":
        yield from _by_head(result, names, [[weights[at] for at in shown] for weights in heads], canvas)
    else:
        [weights] = heads
        shares, largest = [weights[at] for at in shown], max(weights) or 1
        # A column has no total, so its remainder would mean nothing.
        rest = [sum(weights) - sum(shares)] if request.from_ and len(shown) < len(visible) else []
        blank = [""] * len(rest)
        columns = [
            None if request.by == "role" else Column("", [*places, *blank], spare=2),
            text(request.by, [*names, *[faint(f"{len(visible) - len(shown):,} others")] * len(rest)]),
            Column("weight", [*map(percent, shares), *(faint(percent(max(0, each))) for each in rest)]),
            bars([*(Bar(share / largest) for share in shares), *blank]),
        ]
        yield from table(columns, canvas.width)
    remarks = [f"The heaviest {len(shown):,} of {len(visible):,}; -f tsv lists all."] * (len(shown) < len(visible))
    if len(word.positions) > 1:
        remarks.append(f"Its {len(word.positions)} tokens are {'averaged' if request.from_ else 'summed'}.")
    if len(visible) < len(groups):
        remarks.append("It cannot see what comes after it." if request.from_ else "What comes before it cannot see it.")
    if remarks:
        yield []
        yield from prose(" ".join(remarks), canvas.width)


def roles(result: Pattern, canvas: Canvas) -> Iterator[Line]:
    names, sizes = labels_of(result.keys), [len(group.positions) for group in result.keys]
    matrices = [list(result.rows(nth)) for nth in range(len(result.heads))]
    # Each role's share of all the attention: its column, with every token counting the same.
    overall = [
        [
            sum(size * weight for size, weight in zip(sizes, column, strict=True)) / sum(sizes)
            for column in zip(*rows, strict=True)
        ]
        for rows in matrices
    ]
    if len(matrices) > 1:
        yield from _by_head(result, list(names), overall, canvas)
        yield from prose("The share of each head's attention that goes to each role.", canvas.width)
        return
    [rows], [shares], scale = matrices, overall, Scale(canvas, 0, 1)
    columns = [
        text("role", names),
        Column("tokens", list(map(whole, sizes)), spare=2),
        Column("receives", list(map(percent, shares))),
        bars([Bar(share / max(shares), ACCENT) for share in shares]),
    ]
    yield from table(columns, canvas.width)
    yield []
    yield line(strong("Who looks at whom"))
    width = max(5, min(10, canvas.width // (len(names) + 1) - 2))
    cells = [
        Column(name[:width].center(width), [scale.cell(row[at], width, _short(row[at])) for row in rows])
        for at, name in enumerate(names)
    ]
    yield from table([text("from", names), *cells], canvas.width)
    yield []
    yield scale.legend("0", "100%")
    yield from prose(
        "template is all that the chat template adds. That includes the first token, where idle heads rest. "
        "--from @-1 shows the one token that starts the reply.",
        canvas.width,
    )


def _short(share: float) -> str:
    return "<1%" if 0 < share < 0.0095 else rough_percent(share)


def _by_head(result: Pattern, names: list[Cell], heads: list[list[float]], canvas: Canvas) -> Iterator[Line]:
    """A column of cells for each head, in as many bands as that takes."""
    scale = Scale(canvas, 0, 1)
    labels = list(table([text("head", names)], min(14, canvas.width // 3)))
    margin = max(map(width_of, labels)) + 1
    room = canvas.width - margin
    cell = 5 if 5 * len(heads) <= room else 4 if 4 * len(heads) <= room else 3
    for first in range(0, len(heads), across := max(1, room // cell)):
        band = range(first, min(first + across, len(heads)))
        yield line(padded(labels[0], margin), faint("".join(f"{result.heads[nth]:^{cell}}" for nth in band).rstrip()))
        for at, label in enumerate(labels[1:]):
            shares = [heads[nth][at] for nth in band]
            yield line(
                padded(label, margin), [scale.cell(each, cell, _short(each) if cell > 4 else "") for each in shares]
            )
        yield []
    yield scale.legend("0", "100%")
