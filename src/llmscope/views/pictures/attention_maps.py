"""Attention as heatmaps: one large, or a small one for each head."""

import heapq
from collections.abc import Iterator

from llmscope.schema.attention import Attention, Pattern
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import Canvas, Line, clipped, faint, line, padded, prose, strong, width_of
from llmscope.views.drawing.matrix import Matrix
from llmscope.views.drawing.numbers import decimal
from llmscope.views.drawing.table import Column, table, text
from llmscope.views.pictures.attention_names import labels_of, sinks_in_words

LISTED_LINKS = 8
LEAST_PEAK = 0.05  # the scale's top is never lower, or noise would look like a pattern
SMALL_SIDE = 16  # cells along a small map; more tokens than that are pooled
GAP = 2  # cells between small maps


def heatmap(request: Attention, result: Pattern, canvas: Canvas) -> Iterator[Line]:
    labels, rows = labels_of(result.queries), _rows(result, 0)
    matrix = Matrix(labels, rows, canvas, pool=_pooled)
    matrix.labels = _pooled_labels(labels, matrix.group)
    # The sinks soak up attention, so the scale is set by the rest, if there is enough of that.
    inner = slice(1, -1 if len(result.sinks) > 1 else None) if len(labels) > 4 else slice(None)
    scale = Scale(canvas, 0, max(LEAST_PEAK, *(max(row[inner], default=0) for row in matrix.values)))
    yield from matrix.draw(scale)
    yield []
    yield scale.legend("0", f"≥ {scale.high:.2f}")
    yield from prose(_how_to_read(request, result, rows, matrix.group), canvas.width)
    if len(labels) > 12 and not result.overview:
        yield []
        yield from _strongest(result, rows, labels, canvas)


def small_multiples(request: Attention, result: Pattern, canvas: Canvas) -> Iterator[Line]:
    labels = labels_of(result.queries)
    margin = min(10, canvas.width // 5, max(width_of(line(label)) for label in labels))
    room = canvas.width - margin - 1
    group = -(-len(labels) // min(room, SMALL_SIDE))
    starts = range(0, len(labels), group)
    names = _pooled_labels(labels, group)
    cell = 2 if min(4, len(result.heads)) * (2 * len(starts) + GAP) <= room + GAP else 1
    side = max(cell * len(starts), len(f"head {result.heads[-1]}"))
    bands = -(-len(result.heads) // max(1, (room + GAP) // (side + GAP)))
    across, scale = -(-len(result.heads) // bands), Scale(canvas, 0, 1)

    def small(nth: int) -> list[Line]:
        rows = _rows(result, nth)
        pooled = (
            [_pooled([row[left : left + group] for row in band]) for left in range(0, len(band[-1]), group)]
            for band in (rows[top : top + group] for top in starts)
        )
        return [
            line(strong(f"head {result.heads[nth]}")),
            *([scale.cell(value, cell) for value in row] for row in pooled),
        ]

    for first in range(0, len(result.heads), across):
        maps = [small(nth) for nth in range(first, min(first + across, len(result.heads)))]
        for name, *parts in zip(["", *names], *maps, strict=True):
            drawn = [*(padded(part, side + GAP) for part in parts[:-1]), parts[-1]]
            yield line(padded(clipped(line(name), margin), margin + 1), *drawn)
        yield []
    yield scale.legend("0", "1")
    yield from prose(_how_to_read(request, result, [], group), canvas.width)


def _rows(result: Pattern, nth: int) -> list[list[float]]:
    """A triangle, where tokens cannot look ahead."""
    return [row[: query + 1] if result.causal else row for query, row in enumerate(result.rows(nth))]


def _pooled(block: list[list[float]]) -> float:
    """Summed over keys and averaged over queries, as words are."""
    return sum(map(sum, block)) / len(block)


def _pooled_labels(labels: list[str], group: int) -> list[str]:
    """Words, and BERT's tokens, have no spaces of their own."""
    space = "" if any(label.startswith("␣") for label in labels) else " "
    return [space.join(labels[at : at + group]) for at in range(0, len(labels), group)]


def _how_to_read(request: Attention, result: Pattern, rows: list[list[float]], group: int) -> str:
    looks = "looking back at the columns" if result.causal else "looking both ways along the columns"
    total = ", and sums to 1" if rows and abs(sum(rows[-1]) - 1) < 0.01 else ""  # some heads can keep a share back
    pooled = f" Each cell pools {group} {request.by}s by {group}." if group > 1 else ""
    return f"Each row is a {request.by} {looks}{total}.{pooled}"


def _strongest(result: Pattern, rows: list[list[float]], labels: list[str], canvas: Canvas) -> Iterator[Line]:
    """Each row's strongest link, other than to a sink or itself."""
    sinks = [at for at, key in enumerate(result.keys) if key.positions[0] in result.sinks]
    links = []
    for query, row in enumerate(rows):
        others = row.copy()
        for at in (query, *sinks):
            others[at] = 0
        if (weight := max(others)) > 0:
            links.append((weight, query, others.index(weight)))
    best = heapq.nlargest(LISTED_LINKS, links)

    def named(at: int) -> Line:
        return line(labels[at], faint(f"@{result.keys[at].positions[0]}"))

    aside = faint(f", other than to {sinks_in_words(result)}")
    yield clipped(line(strong("Strongest links"), aside), canvas.width)
    columns = [
        text("from", [named(query) for _, query, _ in best]),
        text("to", [named(key) for _, _, key in best]),
        Column("weight", [decimal(weight) for weight, _, _ in best]),
    ]
    yield from table(columns, canvas.width)
