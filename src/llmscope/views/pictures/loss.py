import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

from llmscope.schema.loss import Loss, Scored, TokenLoss, Totals
from llmscope.schema.records import Answer
from llmscope.schema.results import in_units, unit_name
from llmscope.views import escapes
from llmscope.views.drawing import formulas
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import (
    FAINT,
    MARKED,
    Canvas,
    Cell,
    Line,
    Span,
    clipped,
    ending,
    faint,
    flowed,
    line,
    prose,
    strong,
    width_of,
)
from llmscope.views.drawing.numbers import decimal, percent, whole
from llmscope.views.drawing.table import Bar, Column, bars, table, text
from llmscope.views.drawing.tokens import divided, heated, paragraphs
from llmscope.views.pictures import Picture

HOTTEST = 12.0  # nats; about the loss of a blind guess among 160,000 tokens
ALL_ROWS = 60  # a longer text lists only its most telling tokens, unless --by asks for all
TELLING = 10


class Disagreement(NamedTuple):
    """Each model's loss on one token or word."""

    input: int
    place: int
    label: str
    losses: list[float | None]

    @property
    def gap(self) -> float | None:
        known = [loss for loss in self.losses if loss is not None]
        return max(known) - min(known) if len(known) > 1 else None

    def size(self) -> float:
        return self.gap or 0.0


class View(Picture[Loss, Scored]):
    def __init__(self, request: Loss, canvas: Canvas) -> None:
        super().__init__(request, canvas)
        self._scale = Scale(canvas, 0, in_units(HOTTEST, request.bits))
        self._sums: dict[str, Totals] = {}
        self._widest: list[Disagreement] = []  # over all the inputs so far

    @property
    def spaced(self) -> bool:
        """Many texts get a line each, unless more is asked for."""
        return self.canvas.alone or self.request.by != "text" or self.request.explain

    def draw(self, answer: Answer[Scored]) -> Iterator[Line]:
        results = answer.answered
        for model, result in results:
            self._sums[model] = self._sums.get(model, Totals()) + result.totals
        if len(results) == len(self.request.models) > 1:
            self._widest = heapq.nlargest(TELLING, [*self._widest, *self._aligned(answer)], key=Disagreement.size)
        if self.request.total:
            return
        if not self.spaced:
            yield from self._brief(answer)
            return
        for model, result in results:
            if len(self.request.models) > 1:
                yield line(strong(self.name(model)))
            yield from paragraphs(self._coloured(result), self.canvas)
            yield []
            if self.request.explain:
                yield from self._explained(result)
                yield []
        if not self.request.explain:
            yield from self._compared(answer) if len(results) > 1 else self._listed(results[0][1])
            yield []
        yield from self._totals({model: result.totals for model, result in results})

    def finish(self) -> Iterator[Line]:
        if not self._sums:
            return
        if self.request.total or not self.spaced:
            yield from [[]] * (not self.request.total)
            if self._widest:
                yield line(strong("Where they disagree most"))
                yield from self._gaps(self._widest, self.request.models, numbered=True)
                yield []
            yield from self._totals(self._sums)
        if not self.request.total:
            yield []
            yield self._scale.legend("0", f"≥ {self._scale.high:.0f} {unit_name(self.request.bits)}")
        if not self._same_tokens:
            why = "These models cut text differently, so compare words and bits per byte, not loss per token."
            yield from prose(why, self.canvas.width)

    @property
    def _same_tokens(self) -> bool:
        return all(info.same_vocabulary for info in self.canvas.models.values())

    def _number(self, nats: float | None, places: int = 2) -> str:
        return decimal(self._units(nats), places)

    def _units(self, nats: float | None) -> float | None:
        return None if nats is None else in_units(nats, self.request.bits)

    def _coloured(self, result: Scored, most: int | None = None) -> Line:
        context = divided(result.context.pieces, FAINT) if result.context and not most else []
        if self.request.by == "word":
            words = result.words[:most]
            marked = heated(
                [escapes.visible(word.word) for word in words],
                [self._units(w.uncorrected if w.loss is None else w.loss) for w in words],
                self._scale,
                self.canvas,
            )
            spans = [span for word in marked for span in (word, Span(" "))][:-1]
        else:
            tokens = result.tokens[:most]
            spans = heated(
                [escapes.token(t.piece) for t in tokens],
                [self._units(t.loss) for t in tokens],
                self._scale,
                self.canvas,
            )
        return line(ending(context, self.canvas.width), faint("│" if context else ""), spans)

    def _brief(self, answer: Answer[Scored]) -> Iterator[Line]:
        models, number = [model for model, _ in answer.results], answer.record.input.number
        if len(models) == 1:
            titles, totals = ["loss", "perplexity"], answer.answered[0][1].totals
            cells = [self._number(totals.mean, 3), decimal(totals.perplexity, 1)]
        else:
            titles = [self.name(model) for model in models]
            sums = [Totals() if result is None else result.totals for _, result in answer.results]
            cells = [
                self._number(each.mean, 3) if self._same_tokens else decimal(each.bits_per_byte, 3) for each in sums
            ]

        def numbers(first: str, others: list[str]) -> list[str]:
            widths = [5, *(max(6, len(title)) for title in titles)]
            return [f"{cell:>{width}}  " for cell, width in zip([first, *others], widths, strict=True)]

        if self.first:
            measure = "" if len(models) == 1 else "loss" if self._same_tokens else "bits per byte"
            yield from flowed([*map(faint, numbers("input", titles)), faint(measure)], self.canvas.width)
        start = line(*numbers(str(number), cells))
        if (room := self.canvas.width - width_of(start)) < 0:
            yield from flowed(start, self.canvas.width)
            return
        yield start + (clipped(self._coloured(answer.answered[0][1], room + 1), room) if room > 3 else [])

    def _listed(self, result: Scored) -> Iterator[Line]:
        if self.request.by == "word":
            words = result.words
            columns = [
                Column("", [faint(str(at)) for at in range(len(words))], spare=3),
                text("word", [escapes.visible(word.word) for word in words]),
                Column("tokens", [str(word.tokens) for word in words], spare=4),
                Column("uncorrected", [self._number(word.uncorrected) for word in words], spare=2),
                Column("loss", [strong(self._number(word.loss)) for word in words]),
                self._bars([word.loss for word in words]),
            ]
            yield from table(columns, self.canvas.width)
            return
        tokens = result.tokens
        if self.request.by == "text" and len(tokens) > ALL_ROWS:
            tokens = heapq.nlargest(TELLING, tokens, key=lambda token: token.loss or 0)
            yield line(strong("Most surprising"), faint("; --by token lists all"))
        columns = [
            Column("", [faint(str(token.position)) for token in tokens], spare=4),
            text("token", [escapes.token(token.piece) for token in tokens]),
            Column("probability", [percent(None if token.loss is None else math.exp(-token.loss)) for token in tokens]),
            Column("rank", [whole(token.rank) for token in tokens], spare=3),
            text("expected", [_instead(token) for token in tokens], spare=2),
            Column("entropy", [self._number(token.entropy) for token in tokens], spare=5),
            Column("loss", [strong(self._number(token.loss)) for token in tokens]),
            self._bars([token.loss for token in tokens]),
        ]
        yield from table(columns, self.canvas.width)

    def _bars(self, losses: list[float | None]) -> Column:
        longest = max([HOTTEST, *filter(None, losses)])
        return bars([Bar((loss or 0) / longest) for loss in losses])

    def _aligned(self, answer: Answer[Scored]) -> list[Disagreement]:
        """The models' losses on the same tokens, or else on the same words."""
        results, input = [result for _, result in answer.answered], answer.record.input.number
        ids = [[token.id for token in result.tokens] for result in results]
        if self.request.by != "word" and self._same_tokens and ids.count(ids[0]) == len(ids):
            tokens = zip(*(result.tokens for result in results), strict=True)
            return [
                Disagreement(input, row[0].position, escapes.token(row[0].piece), [t.loss for t in row])
                for row in tokens
            ]
        if len({len(result.words) for result in results}) > 1:
            return []
        words = enumerate(zip(*(result.words for result in results), strict=True))
        return [Disagreement(input, at, escapes.visible(row[0].word), [word.loss for word in row]) for at, row in words]

    def _compared(self, answer: Answer[Scored]) -> Iterator[Line]:
        rows = self._aligned(answer)
        if self.request.by == "text" and len(rows) > ALL_ROWS:
            rows = heapq.nlargest(TELLING, rows, key=Disagreement.size)
            yield line(strong("Where they disagree most"))
        if rows:
            yield from self._gaps(rows, [model for model, _ in answer.answered])

    def _gaps(self, rows: list[Disagreement], models: list[str], numbered: bool = False) -> Iterator[Line]:
        most = max(row.size() for row in rows) or None
        columns = [
            Column("input", [faint(str(row.input)) for row in rows]) if numbered else None,
            Column("at" if numbered else "", [faint(str(row.place)) for row in rows], spare=3),
            text("token" if self._same_tokens and self.request.by != "word" else "word", [row.label for row in rows]),
            *(
                Column(self.name(model), [self._number(row.losses[n]) for row in rows])
                for n, model in enumerate(models)
            ),
            Column("gap", [Span(self._number(row.gap), MARKED if row.size() == most else "") for row in rows], spare=1),
            bars([Bar(row.size() / (most or 1)) for row in rows], spare=2),
        ]
        return table(columns, self.canvas.width)

    def _explained(self, result: Scored) -> Iterator[Line]:
        labels, losses = (
            [escapes.token(token.piece) for token in result.tokens],
            [token.loss for token in result.tokens],
        )
        yield from formulas.chain_rule(labels, losses, self.request.bits, self.canvas)
        if self.request.by == "word":
            yield []
            yield from prose(
                "P(word) = P(its tokens) × P(a word starts next) ÷ P(a word started here)", self.canvas.width, "bold"
            )
            yield []
            yield from self._listed(result)

    def _totals(self, sums: dict[str, Totals]) -> Iterator[Line]:
        totals = list(sums.values())
        columns = [
            text("", [self.name(model) for model in sums]),
            Column("tokens", [whole(each.tokens) for each in totals], spare=2),
            Column("loss", [strong(self._number(each.mean, 4)) for each in totals]),
            Column(f"total {unit_name(self.request.bits)}", [self._number(each.total) for each in totals], spare=3),
            Column("perplexity", [decimal(each.perplexity) for each in totals], spare=1 + (not self._same_tokens)),
            Column("bits/byte", [decimal(each.bits_per_byte, 4) for each in totals], spare=1 + self._same_tokens),
        ]
        return table(columns, self.canvas.width)


def _instead(token: TokenLoss) -> Cell:
    return "" if token.expected is None else faint("✓" if token.rank == 1 else escapes.token(token.expected))
