import math
from collections.abc import Iterator
from functools import partial

from llmscope.schema.attribute import Attribute, Attributed, Effect
from llmscope.schema.records import Answer
from llmscope.views import escapes
from llmscope.views.drawing.grid import Strip, grid, prompt_line
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import (
    ACCENT,
    MARKED,
    Canvas,
    Line,
    Span,
    ending,
    faint,
    flowed,
    heading,
    line,
    prose,
    side_by_side,
    strong,
    width_of,
)
from llmscope.views.drawing.numbers import decimal, valued
from llmscope.views.drawing.table import Bar, Column, bars, table, text
from llmscope.views.drawing.tokens import divided
from llmscope.views.pictures import Picture

LISTED = 10
NUMBERED = 5  # the width of a cell that has its value written in it
NOTABLE = 0.05  # the share of the scale from which a value is written
NAMES = {"mlp": "MLP", "attention": "attn", "bias": "biases"}
TITLES = {
    "direct": "What each part adds to it",
    "ablate": "Its change when each part is switched off",
    "patch": "Its change when each part is taken from the source",
    "gradient": "What each token adds to it",
}


class View(Picture[Attribute, Attributed]):
    def draw(self, answer: Answer[Attributed]) -> Iterator[Line]:
        return side_by_side([partial(self._panel, *answered) for answered in answer.answered], self.canvas, 68)

    def _panel(self, model: str, result: Attributed, canvas: Canvas) -> Iterator[Line]:
        request = self.request
        yield prompt_line(result.prompt.pieces, escapes.token(result.explained.pieces[0]), canvas.width)
        if result.source:
            yield line(faint("source "), ending(self._source(result), canvas.width - 7))
        yield []
        *outcome, last = flowed(self._outcome(result), canvas.width)
        yield from [*outcome, *heading(last, f"{self.name(model)} · {request.method}", canvas.width)]
        yield []
        if request.method == "gradient":
            yield from self._tokens(result, canvas)
            yield []
            yield from self._largest(result, canvas)
        else:
            drawn = list(self._map(result, canvas))
            least = max(40, *map(width_of, drawn))
            if canvas.width < least + 43:
                yield from [*drawn, [], *self._largest(result, canvas)]
            else:
                listed = canvas.narrowed(canvas.width - least - 3)
                blocks = [lambda _: drawn, lambda _: self._largest(result, listed)]
                yield from side_by_side(blocks, canvas, 1)
        if len(result.explained) == 1:
            yield []
            yield from prose("All logits can rise or fall together. --versus WORD cancels that out.", canvas.width)

    def _source(self, result: Attributed) -> Line:
        """With the tokens that differ marked."""
        assert result.source
        spans = divided(result.source.pieces)
        for at, (own, other) in enumerate(zip(result.prompt.ids, result.source.ids, strict=True)):
            if own != other:
                spans[2 * at] = Span(spans[2 * at].text, MARKED)
        return spans

    def _outcome(self, result: Attributed) -> Line:
        target, *versus = (f"logit({escapes.token(piece)}) " for piece in result.explained.pieces)
        spans = line(target, [Span(f"− {each}") for each in versus], strong(f"= {decimal(result.value)}"))
        if result.other_value is not None:
            baseline = result.baseline and escapes.token(result.baseline.pieces[0])
            where = f"with every token {baseline}" if baseline else "after the source"
            spans += [faint(f"{word} ") for word in f", and {decimal(result.other_value)} {where}".split()]
        return spans

    def _map(self, result: Attributed, canvas: Canvas) -> Iterator[Line]:
        """Layers by heads and other parts, or by positions."""
        each_position = self.request.each
        # Nothing differs before the first token that does.
        pairs = zip(result.prompt.ids, (result.source or result.prompt).ids, strict=True)
        first = next((at for at, (own, other) in enumerate(pairs) if own != other), 0) if each_position else 0
        columns: dict[int | str, dict[int, float]] = {}
        for each in result.effects:
            if each.layer is not None and (each.position or 0) >= first:
                index = each.position if each_position else each.head
                columns.setdefault(each.component if index is None else index, {})[each.layer] = each.effect
        layers = sorted({layer for column in columns.values() for layer in column})
        numbered = [key for key in columns if isinstance(key, int)]
        # An MLP does the work of many heads, so the heads set the scale.
        scale = Scale(canvas, 0, max(abs(value) for key in numbered or columns for value in columns[key].values()))
        room = canvas.width - 5 - (NUMBERED + 1) * (len(columns) - len(numbered))
        cell = NUMBERED if room >= NUMBERED * len(numbered) else 3

        def strip(key: int | str) -> Strip:
            gap, width = (" " if isinstance(key, str) else ""), (NUMBERED if isinstance(key, str) else cell)
            titles = [line(faint(NAMES.get(str(key), str(key))))]
            if each_position:
                titles.append(line(strong(escapes.token(result.prompt.pieces[int(key)]))))
                width = _width_under(titles[1])
            cells = [line(gap, _cell(columns[key].get(layer, math.nan), width, scale)) for layer in layers]
            return Strip([line(gap, _centred(title, width)) for title in titles], cells)

        title = "Its change when the stream is taken from the source" if each_position else TITLES[self.request.method]
        yield from prose(title, canvas.width, "bold")
        labels = ["", ""] if each_position else ["head" * bool(numbered)]
        strips = [strip(key) for key in (*sorted(numbered), *(key for key in columns if key not in numbered))]
        yield from grid([*labels, *(f"L{layer}" for layer in layers)], strips, canvas.width)
        yield []
        capped = any(abs(value) > scale.high for column in columns.values() for value in column.values())
        yield scale.legend("0", f"{'≥ ' * capped}±{decimal(scale.high)}")
        if self.request.method == "direct":
            yield from flowed(_sum(result.effects), canvas.width)

    def _tokens(self, result: Attributed, canvas: Canvas) -> Iterator[Line]:
        effects = {each.position or 0: each.effect for each in result.effects}
        scale, strips = Scale(canvas, 0, max(map(abs, effects.values()))), []
        for position, effect in effects.items():
            label = line(escapes.token(result.prompt.pieces[position]))
            width = _width_under(label)
            strips.append(Strip([_centred(label, width)], [[_cell(effect, width, scale, notable=0)]]))
        yield from prose(TITLES["gradient"], canvas.width, "bold")
        yield from grid(["", ""], strips, canvas.width)
        yield []
        yield scale.legend("0", f"±{decimal(scale.high)}")
        total, change = math.fsum(effects.values()), result.value - (result.other_value or 0)
        yield from prose(f"The effects add up to {total:+,.2f}, of a change of {change:+,.2f}.", canvas.width)

    def _largest(self, result: Attributed, canvas: Canvas) -> Iterator[Line]:
        effects = result.largest(LISTED if self.request.top is None else self.request.top)
        largest = abs(effects[0].effect) or 1.0
        styles = [ACCENT if each.effect >= 0 else MARKED for each in effects]
        columns = [
            text("", [_name(each, result) for each in effects]),
            Column("", [valued(f"{each.effect:+,.3f}", each.effect) for each in effects]),
            bars([Bar(abs(each.effect) / largest, style) for each, style in zip(effects, styles, strict=True)]),
        ]
        yield line(strong("Largest effects"))
        yield from table(columns, canvas.width)


def _name(effect: Effect, result: Attributed) -> Line:
    if effect.component in ("token", "stream") and effect.position is not None:
        layer = "" if effect.layer is None else f"L{effect.layer} "
        return line(layer, escapes.token(result.prompt.pieces[effect.position]), faint(f"@{effect.position}"))
    where = ".".join(str(index) for index in (effect.layer, effect.head) if index is not None)
    return line(f"{NAMES.get(effect.component, effect.component)} {where}".rstrip())


def _width_under(label: Line) -> int:
    return max(NUMBERED + 1, min(14, width_of(label) + 1))


def _centred(title: Line, width: int) -> Line:
    return line(" " * ((width - width_of(title) + 1) // 2), title)


def _cell(value: float, width: int, scale: Scale, notable: float = NOTABLE) -> Span:
    """The colour gives an effect's size. Its sign is written, and its digits where there is room."""
    text, style = scale.cell(abs(value), width, _signed(value, width) if abs(value) > notable * scale.high else "")
    return Span(valued(text, None if math.isnan(value) else value), style)


def _signed(value: float, width: int) -> str:
    spellings = (f"{value:+.2f}".replace("0.", ".", abs(value) < 1), f"{value:+.1f}", f"{value:+.0f}")
    fitting = [each for each in spellings if len(each) < width >= NUMBERED and float(each)]
    return fitting[0] if fitting else spellings[0][0]


def _sum(effects: list[Effect]) -> Line:
    """embedding +0.01  heads +4.70  MLPs -0.02  biases -1.33  = 3.36"""
    totals: dict[str, float] = {}
    for each in effects:
        totals[each.component] = totals.get(each.component, 0.0) + each.effect
    plurals = {"head": "heads", "mlp": "MLPs", "mixer": "mixers", "bias": "biases"}
    terms = [Span(f"{plurals.get(name, name)} {total:+,.2f}  ") for name, total in totals.items()]
    return [*terms, strong(f"= {decimal(math.fsum(totals.values()))}")]
