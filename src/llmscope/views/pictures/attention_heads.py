"""All of a model's heads at once: ranked, or in a grid of layers by heads."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import TypeVar

from llmscope.schema.attention import Attention, HeadScore, HeadSummary, Pattern, Ranking
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import Canvas, Line, Span, faint, line, prose, side_by_side, strong
from llmscope.views.drawing.numbers import decimal
from llmscope.views.drawing.table import Bar, Column, bars, table, text
from llmscope.views.pictures.attention_names import chosen, labels_of, numbered, sinks_in_words

H = TypeVar("H", HeadScore, HeadSummary)
LISTED_LINKS = 8
HABIT = 0.5  # the share of a head's attention that makes it a habit
MARGIN = 6  # cells for a layer's number
PANEL = 36  # cells at least, for each of two panels side by side
LOOKS_AT = {
    "previous": "the token just before it",
    "duplicate": "earlier copies of itself",
    "induction": "what followed its earlier copies",
}


def title(request: Attention, result: Ranking) -> Line:
    if result.query and result.key:
        return line(chosen(result.query, result.tokens), strong(" → "), chosen(result.key, result.tokens))
    return line(strong(f"{'Previous-token' if request.find == 'previous' else str(request.find).title()} heads"))


def ranking(request: Attention, result: Ranking, canvas: Canvas) -> Iterator[Line]:
    best = result.heads[: request.top or None]
    largest = best[0].score or 1

    def listed(canvas: Canvas) -> Iterator[Line]:
        columns = [
            Column("#", [faint(str(rank)) for rank in range(1, len(best) + 1)], spare=2),
            *_places(best),
            Column("score" if request.find else "weight", [decimal(each.score, 4) for each in best]),
            bars([Bar(each.score / largest) for each in best]),
        ]
        return table(columns, canvas.width)

    def mapped(canvas: Canvas) -> Iterator[Line]:
        scale = Scale(canvas, 0, largest)
        in_order = sorted(result.heads, key=lambda each: (each.layer, each.head))
        yield from _grid(in_order, lambda each, width: scale.cell(each.score, width), canvas)
        yield []
        yield scale.legend("0", f"{largest:.2g}")

    yield from side_by_side(
        [listed] if isinstance(request.head, int) else [listed, mapped], canvas, _least(result.heads)
    )
    yield []
    if request.find:
        target = LOOKS_AT.get(request.find) or sinks_in_words(result)
        drawn = f" The text is random tokens said twice (--seed {request.seed})." if result.random else ""
        yield from prose(f"The score is the mean weight that a token gives to {target}.{drawn}", canvas.width)
    elif result.query and result.key and len(result.query.positions + result.key.positions) > 2:
        yield from prose("The tokens of --from are averaged, and those of --to summed.", canvas.width)
    if not result.random:
        yield from _next_step(best[0], canvas)


def overview(result: Pattern, canvas: Canvas) -> Iterator[Line]:
    return side_by_side([partial(_habits, result), partial(_distant_links, result)], canvas, _least(result.overview))


def _least(heads: Sequence[H]) -> int:
    return max(PANEL, MARGIN + 2 * max(each.head + 1 for each in heads))


def _grid(heads: Sequence[H], draw: Callable[[H, int], Span], canvas: Canvas) -> Iterator[Line]:
    """`heads` go by layer, then head. `draw` is given a cell's width. Heads that do not fit go in a grid below."""
    count, room = max(each.head + 1 for each in heads), max(4, canvas.width - MARGIN)
    cell = max(1, min(3, room // count))
    every = {3: 1, 2: 2, 1: 4}[cell]
    across = count if count <= room else room // every * every
    for first in range(0, count, across):
        band = range(first, min(first + across, count))
        numbers = "".join(f"{at:^{cell}}".ljust(cell * every) for at in band[::every])
        yield line(faint(f"{'head':>{MARGIN - 1}} {numbers.rstrip()}"))
        for layer, row in groupby(heads, lambda each: each.layer):
            yield line(faint(f"{f'L{layer}':>{MARGIN - 1}} "), [draw(each, cell) for each in row if each.head in band])


def _habits(result: Pattern, canvas: Canvas) -> Iterator[Line]:
    scale = Scale(canvas, 0, 1)

    def draw(head: HeadSummary, width: int) -> Span:
        shares = {"p": head.previous, "s": head.itself, "n": head.following}
        return scale.cell(1 - head.sink, width, "".join(mark for mark, share in shares.items() if share > HABIT))

    yield line(strong("What each head does"))
    yield from _grid(result.overview, draw, canvas)
    yield []
    yield scale.legend("0", "1")
    yield from prose(
        f"The share of its attention that is not on {sinks_in_words(result)}. "
        f"p: mostly on the previous token; s: on itself{'' if result.causal else '; n: on the next'}.",
        min(canvas.width, _least(result.overview) + 6),
    )


def _distant_links(result: Pattern, canvas: Canvas) -> Iterator[Line]:
    """Each head's strongest link; of heads that share one, only the strongest."""
    links: dict[tuple[int, int], HeadSummary] = {}
    for summary in sorted(result.overview, key=lambda each: -each.weight):
        if summary.weight > 0:
            links.setdefault((summary.query, summary.key), summary)
    best = list(links.values())[: max(LISTED_LINKS, min(12, result.overview[-1].layer + 1))]
    if best:
        names = numbered(labels_of(result.keys))
        yield from prose("Heads with a strong distant link", canvas.width, "bold")
        columns = [
            *_places(best),
            text("from", [names[each.query] for each in best]),
            text("to", [names[each.key] for each in best]),
            Column("weight", [decimal(each.weight) for each in best], spare=1),
        ]
        yield from table(columns, canvas.width)
        yield []
        yield from _next_step(best[0], canvas)


def _places(heads: Sequence[H]) -> list[Column]:
    return [Column("layer", [str(each.layer) for each in heads]), Column("head", [str(each.head) for each in heads])]


def _next_step(head: H, canvas: Canvas) -> list[Line]:
    return prose(f"To see one: --layer {head.layer} --head {head.head}", canvas.width)
