import math
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from llmscope.schema.lens import Lens, Lensed, Reading
from llmscope.schema.records import Answer
from llmscope.schema.results import in_units, unit_name
from llmscope.views import escapes
from llmscope.views.drawing.grid import Strip, grid, prompt_line, tile
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import (
    ACCENT,
    MARKED,
    Canvas,
    Line,
    Span,
    clipped,
    faint,
    heading,
    line,
    padded,
    prose,
    side_by_side,
    strong,
    width_of,
)
from llmscope.views.drawing.numbers import decimal, percent, whole
from llmscope.views.drawing.table import GAP, Bar, Column, bars, table, text
from llmscope.views.drawing.tokens import divided
from llmscope.views.pictures import Picture

LONGEST_LABEL = 12  # cells of a token in a heatmap
WORST_RANK = 10_000  # the dark end of the scale


class View(Picture[Lens, Lensed]):
    def draw(self, answer: Answer[Lensed]) -> Iterator[Line]:
        blocks = [partial(self._panel, *answered) for answered in answer.answered]
        return side_by_side(blocks, self.canvas, 100 if self.request.each else 60)

    def _panel(self, model: str, result: Lensed, canvas: Canvas) -> Iterator[Line]:
        request = self.request
        settings = self.name(model) + f" · position {result.position}" * (request.position is not None)
        prompt = prompt_line(result.prompt.pieces[: result.position + 1], "?", canvas.width)
        yield from heading(prompt, settings, canvas.width)
        yield []
        if request.neurons:
            yield from _neurons(result, canvas)
        elif request.each:
            yield from _positions(result, canvas)
        elif request.layer is not None and not result.targets:
            yield from self._ranked(result.readings[0], canvas)
        else:
            yield from self._layers(result, canvas)

    def _measures(self, readings: list[Reading], wide: bool = True) -> list[Column]:
        """Entropy, and the length of each write beside that of the stream."""
        kinds = {kind for reading in readings for kind in reading.written}
        columns = [
            Column("entropy", [decimal(in_units(each.entropy, self.request.bits)) for each in readings], spare=2)
        ]
        if kinds:
            title = "mixer" if "mixer" in kinds and "attention" not in kinds else "attn"
            columns.append(Column(title, [_length(each.mixed) for each in readings], spare=4))
        if "mlp" in kinds:
            columns.append(Column("MLP", [_length(each.written.get("mlp")) for each in readings], spare=4))
        return (
            [*columns, Column("stream", [faint(_length(each.stream)) for each in readings], spare=5)]
            if wide
            else columns
        )

    def _layers(self, result: Lensed, canvas: Canvas) -> Iterator[Line]:
        readings, scale = result.readings, Scale(canvas, 0, 1)
        layers = Column("layer", [faint(str(each.layer)) for each in readings])
        columns = [layers]
        for nth in range(len(result.targets)):
            tracked = _target_columns(result, nth, canvas)
            if nth and width_of(next(table(columns + tracked, 2 * canvas.width))) > canvas.width:
                yield from [*table(columns, canvas.width), []]
                columns = [layers]
            columns += tracked

        # The likeliest token comes first in the claim for room, then the numbers, then further tokens.
        tiles, *others = (_rank_tiles(readings, rank, scale, canvas) for rank in range(len(readings[0].top)))
        measures = self._measures(readings, canvas.width >= 100)
        room = canvas.width - GAP - width_of(next(table(columns + measures, canvas.width - GAP - width_of(tiles[0]))))
        for more in others:
            if width_of(tiles[0] + more[0]) > room:
                break
            tiles = [left + right for left, right in zip(tiles, more, strict=True)]
        if shown := width_of(tiles[0]) <= room:
            columns.append(Column(" likeliest".ljust(width_of(tiles[0])), tiles))
        drawn = list(table(columns + measures, canvas.width))
        yield from drawn
        yield []
        if shown:
            yield scale.legend("0", "100%")
        titles, notes = {title.text for title in drawn[0]}, "Each layer's output, read as if it were the last."
        if "entropy" in titles:
            notes += f" Entropy is in {unit_name(self.request.bits)}."
        if titles & {"attn", "mixer"}:
            notes += " After it come the lengths of the vectors that each part wrote into the residual stream."
        yield from prose(notes, min(canvas.width, 78))

    def _ranked(self, reading: Reading, canvas: Canvas) -> Iterator[Line]:
        columns = [
            Column("#", [faint(str(rank)) for rank in range(1, len(reading.top) + 1)], spare=2),
            text("token", [escapes.token(piece) for piece in reading.top.pieces]),
            Column("id", list(map(str, reading.top.ids)), spare=3),
            Column("probability", list(map(percent, reading.probs))),
            bars([Bar(prob / reading.probs[0]) for prob in reading.probs]),
        ]
        yield from table(columns, canvas.width)
        yield []
        yield from table([Column("layer", [str(reading.layer)]), *self._measures([reading])], canvas.width)


def _target_columns(result: Lensed, nth: int, canvas: Canvas) -> list[Column]:
    tokens, tracked = result.targets[nth], [each.targets[nth] for each in result.readings]
    title = "".join(span.text for span in clipped(divided(tokens.pieces), min(2 * LONGEST_LABEL, canvas.width // 2)))
    probs = Column(title, [Span(percent(math.exp(each.logprob)), ACCENT) for each in tracked])
    ranks = Column("rank", [Span(whole(each.rank), MARKED if each.rank == 1 else "") for each in tracked], spare=1)
    return [probs, ranks] if len(tokens) == 1 else [probs]


def _length(value: float | None) -> str:
    return decimal(value, 0 if value and value >= 1000 else 2 if value and value < 1 else 1)


def _short_percent(prob: float) -> str:
    return "<1%" if prob < 0.005 else f"{prob:.0%}"


def _label_width(labels: list[str]) -> int:
    return min(LONGEST_LABEL, max(width_of(line(label)) for label in labels))


def _rank_tiles(readings: list[Reading], rank: int, scale: Scale, canvas: Canvas) -> list[Line]:
    """Each layer's token of this rank, with its probability."""
    labels = [escapes.token(each.top.pieces[rank]) for each in readings]
    probs = [each.probs[rank] for each in readings]
    numbers = [f" {_short_percent(prob)}" for prob in probs]
    width = _label_width(labels) + max(map(len, numbers)) + 2
    return [tile(*cell, width, scale, canvas) for cell in zip(labels, numbers, probs, strict=True)]


def _positions(result: Lensed, canvas: Canvas) -> Iterator[Line]:
    """Layers by positions: the likeliest token, or one map for each target."""
    scale = Scale(canvas, -math.log(WORST_RANK), 0) if result.targets else Scale(canvas, 0, 1)
    labels = [escapes.token(piece) for piece in result.prompt.pieces]
    columns = [list(readings) for _, readings in groupby(result.readings, lambda reading: reading.position)]
    rows = ["", "", *(f"L{reading.layer}" for reading in columns[0])]

    def strip(readings: list[Reading], target: int | None) -> Strip:
        position = readings[0].position
        if target is None:
            came = result.prompt.ids[position + 1 : position + 2]
            texts = [escapes.token(each.top.pieces[0]) for each in readings]
            marks = ["✓" * (each.top.ids[:1] == came) for each in readings]
            values = [each.probs[0] for each in readings]
        else:
            texts, marks = [""] * len(readings), [whole(each.targets[target].rank) for each in readings]
            values = [-math.log(each.targets[target].rank or 1) for each in readings]
        width = max(_label_width([*texts, labels[position]]) + any(marks) * (target is None), *map(len, marks)) + 2
        cells = [tile(*cell, width, scale, canvas) for cell in zip(texts, marks, values, strict=True)]
        titles = (faint(str(position)), strong(labels[position]))
        return Strip([padded(line(" ", title, " "), width, right=target is not None) for title in titles], cells)

    for target in range(len(result.targets)) or [None]:
        if target is not None:
            yield clipped(line(faint("Rank of "), divided(result.targets[target].pieces, MARKED)), canvas.width)
        yield from grid(rows, [strip(readings, target) for readings in columns], canvas.width)
        yield []
    if result.targets:
        yield scale.legend(f"≥ {WORST_RANK:,}", "1")
        notes = "The target's rank as the next token, after each position and layer, shaded on a log scale."
    else:
        yield scale.legend("0", "100%")
        notes = "The likeliest next token after each position and layer, shaded by its probability. ✓: it really came."
    yield from prose(notes, min(canvas.width, 78))


def _neurons(result: Lensed, canvas: Canvas) -> Iterator[Line]:
    neurons = result.neurons
    largest = abs(neurons[0].activation) or 1.0
    columns = [
        Column("#", [faint(str(rank)) for rank in range(1, len(neurons) + 1)], spare=2),
        Column("layer", [str(each.layer) for each in neurons]),
        Column("neuron", [str(each.index) for each in neurons]),
        Column("activation", [decimal(each.activation) for each in neurons]),
        bars([Bar(abs(each.activation) / largest, ACCENT if each.activation > 0 else MARKED) for each in neurons]),
    ]
    yield from table(columns, canvas.width)
    yield []
    yield from prose("The MLP neurons that fire most at this token, by the size of their activation.", canvas.width)
