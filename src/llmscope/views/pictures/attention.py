import heapq
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from llmscope.schema.attention import Attention, HeadSummary, Pattern
from llmscope.schema.records import Answer
from llmscope.views import escapes
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import Canvas, Line, faint, heading, line, prose, side_by_side, strong
from llmscope.views.drawing.matrix import Matrix
from llmscope.views.drawing.numbers import counted, decimal
from llmscope.views.drawing.table import Column, table, text
from llmscope.views.pictures import Picture

LISTED_LINKS = 8
HABIT = 0.5  # the share of a head's attention that makes it a habit


class View(Picture[Attention, Pattern]):
    def draw(self, answer: Answer[Pattern]) -> Iterator[Line]:
        longest = max(len(result.tokens) for _, result in answer.answered)
        blocks = [partial(self._pattern, *answered) for answered in answer.answered]
        return side_by_side(blocks, self.canvas, max(38, 14 + 2 * longest))

    def _pattern(self, model: str, result: Pattern, canvas: Canvas) -> Iterator[Line]:
        labels = [escapes.token(piece) for piece in result.tokens.pieces]
        rows = [row if any(row[query + 1 :]) else row[: query + 1] for query, row in enumerate(result.weights.rows())]
        matrix = Matrix(labels, rows, canvas, pool=lambda block: sum(map(sum, block)) / len(block))
        # The first token soaks up attention, so the scale is set by the rest.
        scale = Scale(canvas, 0, max(0.05, *(max(row[1:], default=0) for row in matrix.values)))
        layer = "Mean of all layers" if result.layer is None else f"Layer {result.layer}"
        head = "mean of all heads" if result.head is None else f"head {result.head}"
        title = "Mean of all layers and heads" if result.overview else f"{layer}, {head}"

        yield from heading(line(strong(title)), f"{self.name(model)} · {counted(len(labels), 'token')}", canvas.width)
        yield []
        yield from matrix.draw(scale)
        yield []
        yield scale.legend("0", f"≥ {scale.high:.2f}")
        pooled = f" Each cell pools {matrix.group} tokens by {matrix.group}." if matrix.group > 1 else ""
        yield from prose(f"Each row is a token looking back at the columns, and sums to 1.{pooled}", canvas.width)
        if result.overview:
            yield []
            yield from side_by_side(
                [partial(_overview, result.overview), partial(_best_heads, result.overview, labels)],
                canvas,
                max(36, 7 + 2 * max(summary.head + 1 for summary in result.overview)),
            )
        elif len(labels) > 12:
            yield []
            yield from _strongest(rows, labels, canvas)


def _overview(heads: list[HeadSummary], canvas: Canvas) -> Iterator[Line]:
    count = max(summary.head + 1 for summary in heads)
    cell, scale = max(1, min(3, (canvas.width - 6) // count)), Scale(canvas, 0, 1)
    every = {3: 1, 2: 2, 1: 4}[cell]
    yield line(strong("What each head does"))
    yield line(faint(" head " + "".join(f"{at:^{cell}}".ljust(cell * every) for at in range(0, count, every)).rstrip()))
    for layer, summaries in groupby(heads, lambda summary: summary.layer):
        cells = [
            scale.cell(1 - each.first, cell, "p" if each.previous > HABIT else "s" if each.itself > HABIT else "")
            for each in summaries
        ]
        yield line(faint(f"{f'L{layer}':>5} "), cells)
    yield []
    yield scale.legend("0", "1")
    legend = "The share of its attention that is not on the first token. p: mostly on the previous token; s: on itself."
    yield from prose(legend, min(canvas.width, max(36, 6 + cell * count)))


def _best_heads(heads: list[HeadSummary], labels: list[str], canvas: Canvas) -> Iterator[Line]:
    """Each head's strongest link; of heads that share one, only the strongest."""
    links: dict[tuple[int, int], HeadSummary] = {}
    for summary in sorted(heads, key=lambda each: -each.weight):
        if summary.weight > 0:
            links.setdefault((summary.query, summary.key), summary)
    best = list(links.values())[: max(LISTED_LINKS, min(12, heads[-1].layer + 1))]
    if best:
        yield line(strong("Heads with a strong distant link"))
        where = [Column("layer", [str(each.layer) for each in best]), Column("head", [str(each.head) for each in best])]
        yield from table(
            where + _link_columns([(each.weight, each.query, each.key) for each in best], labels), canvas.width
        )
        yield []
        yield from prose(f"To see one: --layer {best[0].layer} --head {best[0].head}", canvas.width)


def _strongest(rows: list[list[float]], labels: list[str], canvas: Canvas) -> Iterator[Line]:
    """Each token's strongest link, other than to the first token or itself."""
    links = [(max(row[1:query]), query) for query, row in enumerate(rows) if query > 1]
    best = [(weight, query, rows[query].index(weight, 1)) for weight, query in heapq.nlargest(LISTED_LINKS, links)]
    yield line(strong("Strongest links"), faint(", the first token aside"))
    yield from table(_link_columns(best, labels, numbered=True), canvas.width)


def _link_columns(links: list[tuple[float, int, int]], labels: list[str], numbered: bool = False) -> list[Column]:
    def named(position: int) -> Line:
        repeated = labels.count(labels[position]) > 1
        return line(labels[position], faint(f"@{position}" if numbered or repeated else ""))

    return [
        text("from", [named(query) for _, query, _ in links]),
        text("to", [named(key) for _, _, key in links]),
        Column("weight", [decimal(weight) for weight, _, _ in links]),
    ]
