"""The five views, each as lines of text that fit a given room."""

from collections.abc import Callable, Iterator
from itertools import dropwhile, takewhile
from typing import NamedTuple

from llmscope.cli.explorer.actions import UNFINISHED, Action, Actions
from llmscope.cli.explorer.asking import Reply
from llmscope.cli.explorer.state import Side, State, View
from llmscope.schema.embed import Embed
from llmscope.schema.lens import Lensed
from llmscope.schema.records import Answer, Record
from llmscope.schema.results import Result
from llmscope.schema.vectors import Nearest
from llmscope.views import escapes
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import (
    ACCENT,
    FAINT,
    MARKED,
    Canvas,
    Line,
    Span,
    clipped,
    faint,
    line,
    padded,
    prose,
    strong,
    width_of,
)
from llmscope.views.drawing.numbers import decimal, percent
from llmscope.views.drawing.subjects import plain
from llmscope.views.drawing.table import Bar, Column, bars, table, text
from llmscope.views.drawing.tokens import heated, paragraphs
from llmscope.views.pictures import picture_for
from llmscope.views.pictures.loss import HOTTEST

SELECTED = f"{MARKED} reverse"  # a colour that is not on the scale
NEARBY = 400  # tokens on each side of the selected one that are laid out


class Target(NamedTuple):
    """Cells that can be clicked."""

    row: int
    columns: range
    action: Action
    other: Action | None = None  # with the right button


class Drawn(NamedTuple):
    lines: list[Line]
    targets: list[Target] = []
    last_rank: int = 0  # of the candidates
    more: str = ""  # arrows towards rows that there is no room for

    def under(self, top: "Drawn") -> "Drawn":
        moved = [target._replace(row=target.row + len(top.lines)) for target in self.targets]
        return self._replace(lines=top.lines + self.lines, targets=top.targets + moved)


def draw(view: View, state: State, canvas: Canvas, height: int) -> Drawn:
    if not state.forecast:
        return Drawn([])
    if view == "lens" and state.prompt.tail:
        return Drawn(prose(UNFINISHED, canvas.width))
    if view != "loss" and view != "next" and (reply := state.replies.get(view)) and reply.problem:
        return Drawn(problem(reply, canvas.width, FAINT))
    return _PANES[view](state, canvas, height)


def problem(reply: Reply, width: int, style: str) -> list[Line]:
    return prose(escapes.printable(reply.problem) + " ctrl+r asks again." * reply.broke, width, style)


def _loss(state: State, canvas: Canvas, height: int) -> Drawn:
    forecast, at, scale = state.forecast, state.position, Scale(canvas, 0, HOTTEST)
    assert forecast
    drawn = _lit(state, forecast.tokens.pieces, forecast.losses, at, scale, canvas, height - 1)
    facts = line(
        _named(forecast.tokens.pieces, at),
        faint(f"  id {forecast.tokens.ids[at]}  loss "),
        decimal(forecast.losses[at]),
    )
    return drawn._replace(lines=[*drawn.lines, _spread(facts, scale.legend("0", f"≥ {HOTTEST:.0f} nats"), canvas)])


def _next(state: State, canvas: Canvas, height: int) -> Drawn:
    distribution, opened, forecast, dials = state.distribution, state.opened, state.forecast, state.dials
    assert distribution and opened and forecast  # noqa: PT018
    count = max(1, height - 3)
    first = state.candidate // count * count  # a page at a time
    ids: list[int] = distribution.top(first + count)[first:].tolist()
    probs, sampled = distribution.probs[ids].tolist(), distribution.sampled[ids].tolist()
    filtered, best = bool(dials.filters), distribution.sampled[distribution.best]
    taken = state.history.taken if state.is_current("forecast") else set()
    styles = [FAINT if filtered and not chance else "" for chance in sampled]
    ranks, picked = range(first, first + len(ids)), None if state.editing else state.candidate

    def column(cells: Iterator[str]) -> list[Span]:
        return list(map(Span, cells, styles))

    def name(rank: int, id: int, style: str) -> Line:
        label = Span(escapes.token(opened.pieces[id]), SELECTED if rank == picked else style)
        return line(label, Span(" ✓" * (id in taken), MARKED))

    lengths = [(chance or prob) / best for prob, chance in zip(probs, sampled, strict=True)]
    columns = [
        None if filtered and canvas.width < 45 else Column("#", [faint(str(rank + 1)) for rank in ranks], spare=2),
        text("token", [padded(cell, 10) for cell in map(name, ranks, ids, styles)]),
        Column("logit", column(map(decimal, distribution.logits[ids].tolist()))) if canvas.width > 60 else None,
        Column("prob.", column(map(percent, probs))),
        Column("sampled", column(percent(chance) if chance else "cut" for chance in sampled)) if filtered else None,
        bars([Bar(length, style or ACCENT) for length, style in zip(lengths, styles, strict=True)]),
    ]
    settings = {"T": dials.temperature, "top-k": dials.top_k, "top-p": dials.top_p}
    settings |= {} if dials.min_p is None else {"min-p": dials.min_p}
    shown = [line(faint(f"{n} "), "off" if v is None else strong(f"{v:g}"), "  ") for n, v in settings.items()]
    facts = line(faint("entropy "), decimal(distribution.entropy), faint(" nats"))
    if filtered:
        facts += line(faint("  kept "), f"{distribution.kept_count:,}")

    def clicked(rank: int) -> Action:
        return Actions.append if rank == picked else lambda do: do.highlight(rank)

    targets = [Target(2 + rank - first, range(canvas.width), clicked(rank)) for rank in ranks]
    after = line(faint("after "), _named(forecast.tokens.pieces, len(forecast.tokens) - 1))  # whichever is selected
    return Drawn([line(*shown), *table(columns, canvas.width), _spread(facts, after, canvas)], targets, ranks.stop)


def _attention(state: State, canvas: Canvas, height: int) -> Drawn:
    gaze, at = state.gaze, state.position
    if gaze and not state.is_current("attention") and state.selected is None:
        at = gaze.queries[-1]  # while typing, the last prompt's picture stays until the next is ready
    if not gaze or at not in gaze.queries:
        return Drawn([])
    weights, pieces = gaze.row(state.layer, state.head, at), gaze.tokens.pieces
    scale = Scale(canvas, 0, max(weights))
    unseen = [None] * (len(pieces) - len(weights))
    lit = _lit(state, pieces, [*weights, *unseen], at, scale, canvas, max(1, (height - 2) // 2))
    heaviest = sorted(range(len(weights)), key=lambda key: -weights[key])
    columns = [
        Column("@", [faint(str(key)) for key in heaviest], spare=2),
        text("token", [padded(line(escapes.token(pieces[key])), 10) for key in heaviest]),
        Column("weight", [percent(weights[key]) for key in heaviest]),
        bars([Bar(weights[key] / scale.high) for key in heaviest]),
    ]
    place = line(
        faint("layer "), strong(str(gaze.layers[state.layer].layer)), faint("  head "), strong(str(state.head))
    )
    lit = lit.under(Drawn([line(place, faint("  from "), _named(pieces, at))]))
    rows, more = _scrolled(state, "attention", list(table(columns, canvas.width)), height - len(lit.lines) - 1)
    return Drawn([scale.legend("0", percent(scale.high)), *rows], more=more).under(lit)


def _lens(state: State, canvas: Canvas, height: int) -> Drawn:
    if not (lensed := state.result("lens", Lensed)):
        return Drawn([])
    # The last layers say most, so the pane starts at its end.
    rows, more = _scrolled(state, "lens", _table_of(state, "lens", lensed, canvas), height - 1, from_end=True)
    after = line(faint("after "), _named(lensed.prompt.pieces, lensed.position))
    return Drawn([_spread(after, Scale(canvas, 0, 1).legend("0", "100%"), canvas), *rows], more=more)


def _neighbors(state: State, canvas: Canvas, height: int) -> Drawn:
    if not (nearest := state.result("neighbors", Nearest)):
        return Drawn([])
    name = Span(escapes.token(nearest.terms[0].subject.tokens.pieces[0]), MARKED)
    rows, more = _scrolled(state, "neighbors", _table_of(state, "neighbors", nearest, canvas), height - 1)
    return Drawn([line(faint("embeddings nearest to "), name), *rows], more=more)


def _table_of(state: State, side: Side, result: Result, canvas: Canvas) -> list[Line]:
    """The command's own picture, without its heading and what follows the table."""
    question = state.replies[side].question
    request = Embed(neighbors=True) if side == "neighbors" else question.request
    lines = picture_for(request, canvas).draw(Answer(Record(question.input), [(request.models[0], result)]))
    return list(takewhile(bool, list(dropwhile(bool, lines))[1:]))


def _scrolled(
    state: State, side: Side, rows: list[Line], height: int, from_end: bool = False
) -> tuple[list[Line], str]:
    """A table's titles, and as many of its rows as there is room for, and `Drawn.more`."""
    titles, *body = rows
    room = max(1, height - 1)
    hidden = max(0, len(body) - room)
    origin = hidden if from_end else 0
    first = max(0, min(origin + state.scrolled.get(side, 0), hidden))
    state.scrolled[side] = first - origin
    return [titles, *body[first : first + room]], _arrows(first, hidden)


def _arrows(first: int, hidden: int) -> str:
    return "↑" * (first > 0) + "↓" * (first < hidden)


def _lit(
    state: State,
    pieces: list[bytes],
    values: list[float | None],
    selected: int,
    scale: Scale,
    canvas: Canvas,
    height: int,
) -> Drawn:
    """The tokens on their values' colours: as many lines as fit, around the selected one."""
    start = max(0, (selected // NEARBY - 1) * NEARBY)  # in jumps, so that lines do not shift with every key
    near = slice(start, start + 3 * NEARBY)
    labels = [plain(clipped(line(escapes.token(piece)), canvas.width - 1)) for piece in pieces[near]]
    spans = heated(labels, values[near], scale, canvas)
    if not state.editing:  # while typing, the last token's own colour is what one watches
        [bare] = heated([labels[selected - start]], [None], scale, canvas)
        spans[selected - start] = Span(bare.text, SELECTED)
    if state.marked is not None and 0 <= (at := state.marked - start) < len(spans):
        spans[at] = Span(spans[at].text, f"{spans[at].style} bold underline")

    lines, targets, position, selected_row = list(paragraphs(spans, canvas)), [], start, 0
    for row, each in enumerate(lines):
        left = 0
        for span in each:
            targets.append(_token_target(row, range(left, left := left + width_of([span])), position))
            selected_row = row if position == selected else selected_row
            position += 1
    top = max(0, min(selected_row - height + 1 + (height > 2), len(lines) - height))
    visible = [target._replace(row=target.row - top) for target in targets if top <= target.row < top + height]
    return Drawn(lines[top : top + height], visible, more=_arrows(top, len(lines) - height))


def _token_target(row: int, columns: range, position: int) -> Target:
    return Target(row, columns, lambda do: do.select(position), lambda do: do.link_to(position))


def _named(pieces: list[bytes], position: int) -> Line:
    return line(clipped([Span(escapes.token(pieces[position]), MARKED)], 16), faint(f" @{position}"))


def _spread(left: Line, right: Line, canvas: Canvas) -> Line:
    """One at each end of a line, or only the first."""
    room = canvas.width - width_of(right)
    return padded(left, room) + right if width_of(left) < room else left


_PANES: dict[View, Callable[[State, Canvas, int], Drawn]] = {
    "loss": _loss,
    "next": _next,
    "attention": _attention,
    "lens": _lens,
    "neighbors": _neighbors,
}
