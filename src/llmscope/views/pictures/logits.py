import math
from collections.abc import Iterator
from functools import partial

from llmscope.schema.logits import Logits, Predicted, Prediction
from llmscope.schema.records import Answer
from llmscope.schema.results import in_units, unit_name
from llmscope.views import escapes
from llmscope.views.drawing import formulas
from llmscope.views.drawing.lines import (
    ACCENT,
    FAINT,
    MARKED,
    STRONG,
    Canvas,
    Line,
    Span,
    as_many_as_fit,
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
from llmscope.views.drawing.numbers import decimal, percent, rough_percent, whole
from llmscope.views.drawing.table import Bar, Column, bars, table, text
from llmscope.views.drawing.tokens import divided
from llmscope.views.pictures import Picture


class View(Picture[Logits, Predicted]):
    def draw(self, answer: Answer[Predicted]) -> Iterator[Line]:
        request, canvas = self.request, self.canvas
        models, temperatures = [model for model, _ in answer.answered], request.temperatures
        shared = [self.name(models[0])] * (len(request.models) == 1) + [f"temperature {temperatures[0]:g}"] * (
            len(temperatures) == 1
        )
        filters = {"top-k": request.top_k, "top-p": request.top_p, "min-p": request.min_p}
        shared += [f"{name} {value:g}" for name, value in filters.items() if value is not None]
        prompt = ending(divided(answer.answered[0][1].prompt.pieces[-canvas.width :]), canvas.width - 4)
        yield from heading(line(prompt, Span(" ▸ ?", MARKED)), " · ".join(shared), canvas.width)
        yield []

        # One panel for each model and temperature, with bars to one scale.
        panels = [
            (model, result, result.predictions[nth :: len(temperatures)])
            for model, result in answer.answered
            for nth in range(len(temperatures))
        ]
        best = max(max(_probs(predictions[-1], bool(request.filters))) for _, _, predictions in panels) or 1.0
        blocks = [partial(self._panel, *panel, best, len(panels) > 1) for panel in panels]
        wide = request.each or request.explain
        yield from side_by_side(blocks, canvas, 68 if wide else 36 if request.filters or request.targets else 24)
        if len(models) > 1 and not canvas.models[models[0]].same_vocabulary:
            yield []
            yield from prose(
                "These models cut text into different tokens, so KL is only given between those that agree. "
                "--target compares whole words.",
                canvas.width,
            )

    def _panel(
        self, model: str, result: Predicted, predictions: list[Prediction], best: float, titled: bool, canvas: Canvas
    ) -> Iterator[Line]:
        request, last = self.request, predictions[-1]
        if titled:
            names = [self.name(model)] * (len(request.models) > 1) + [f"T = {last.temperature:g}"] * (
                len(request.temperatures) > 1
            )
            yield from flowed([strong(" · ".join(names))], canvas.width)
        if request.each:
            yield from self._each(result, predictions, canvas)
            if not request.explain:
                return
            yield []
        if request.explain:
            yield from _explained(last, canvas)
            if request.filters or last.targets:
                yield []
        if last.targets:
            yield from self._targets(last, canvas)
        elif request.filters or not request.explain:
            yield from self._ranked(last, best, titled, canvas)
        yield []
        yield from self._facts(last, model != request.models[0], canvas)

    def _ranked(self, prediction: Prediction, best: float, compact: bool, canvas: Canvas) -> Iterator[Line]:
        top, filtered = prediction.top, bool(self.request.filters)
        styles = [FAINT if filtered and not sampled else "" for sampled in top.sampled]
        others = prediction.size - len(top.probs)

        def column(cells: list[str], rest: str = "") -> list[Span]:
            return [Span(cell, style) for cell, style in zip(cells, styles, strict=True)] + [faint(rest)] * bool(others)

        def remainder(probs: list[float]) -> float:
            return rest if (rest := 1 - math.fsum(probs)) > 1e-12 else 0.0

        kept_below = prediction.kept > len(top.probs)
        lengths = (
            [sampled or prob for prob, sampled in zip(top.probs, top.sampled, strict=True)] if filtered else top.probs
        )
        columns = [
            None
            if compact
            else Column("#", [faint(str(rank)) for rank in range(1, len(styles) + 1)] + [""] * bool(others), spare=3),
            text(
                "token",
                column(
                    [escapes.token(piece) for piece in top.tokens.pieces], "others" if compact else f"{others:,} others"
                ),
            ),
            None if compact else Column("id", column(list(map(str, top.tokens.ids))), spare=4),
            None if compact else Column("logit", column([decimal(logit) for logit in top.logits]), spare=5),
            Column(
                "prob." if compact else "probability",
                column(list(map(percent, top.probs)), percent(remainder(top.probs))),
            ),
            Column(
                "sampled",
                column(
                    [percent(p) if p else "cut" for p in top.sampled],
                    percent(remainder(top.sampled)) if kept_below else "cut",
                ),
            )
            if filtered
            else None,
            bars(
                [Bar(length / best, style or ACCENT) for length, style in zip(lengths, styles, strict=True)]
                + [""] * bool(others)
            ),
        ]
        return table(columns, canvas.width)

    def _targets(self, prediction: Prediction, canvas: Canvas) -> Iterator[Line]:
        targets, several = prediction.targets, len(prediction.targets) > 1
        probs = [math.exp(target.logprob) for target in targets]
        lengths = [target.share or 0 for target in targets] if several else probs
        columns = [
            text("target", [divided(target.tokens.pieces, STRONG) for target in targets]),
            Column("rank", [whole(target.rank) for target in targets], spare=2),
            Column("logprob", [decimal(target.logprob, 3) for target in targets], spare=3),
            Column("probability", list(map(percent, probs))),
            Column("sampled", [percent(t.sampled) if t.sampled else "cut" for t in targets])
            if self.request.filters
            else None,
            Column("share", [percent(target.share) for target in targets]) if several else None,
            bars([Bar(length) for length in lengths]),
        ]
        return table(columns, canvas.width)

    def _each(self, result: Predicted, predictions: list[Prediction], canvas: Canvas) -> Iterator[Line]:
        ids, labels = result.prompt.ids, [escapes.token(piece) for piece in result.prompt.pieces]
        columns = [
            Column("", [faint(str(each.position)) for each in predictions], spare=2),
            text("after", labels),
            text("came", [*(Span(label, MARKED) for label in labels[1:]), ""]),
            Column("prob.", [percent(each.next_prob) for each in predictions[:-1]] + [""], spare=1),
            Column("rank", [whole(each.next_rank) for each in predictions[:-1]] + [""], spare=3),
        ]
        if predictions[0].kl is not None and any(each.kl for each in predictions):
            columns.append(Column("KL", [decimal(self._units(each.kl), 3) for each in predictions], spare=3))
        room = canvas.width - max(map(width_of, table(columns, canvas.width))) - 2
        guesses = [_guesses(each, ids[each.position + 1 : each.position + 2], room) for each in predictions]
        yield from table([*columns, text("targets" if self.request.targets else "expected", guesses)], canvas.width)
        yield []
        yield from prose("✓ marks the token that really came next.", canvas.width)

    def _facts(self, prediction: Prediction, compared: bool, canvas: Canvas) -> Iterator[Line]:
        units = unit_name(self.request.bits)
        facts = [line(faint("entropy "), f"{decimal(self._units(prediction.entropy))} {units}")]
        if canvas.width > 60:
            facts[0] += line(faint(f", like an even choice among {math.exp(prediction.entropy):,.0f}"))
        if self.request.filters:
            facts.append(line(faint("kept "), f"{prediction.kept:,} of {prediction.size:,}"))
        if compared and prediction.kl is not None:
            facts.append(line(faint("KL from first "), decimal(self._units(prediction.kl), 3)))
        yield from facts

    def _units(self, nats: float | None) -> float | None:
        return None if nats is None else in_units(nats, self.request.bits)


def _probs(prediction: Prediction, filtered: bool) -> list[float]:
    return (prediction.top.sampled if filtered else prediction.top.probs) or [1.0]


def _guesses(prediction: Prediction, following: list[int], room: int) -> Line:
    top = prediction.top
    entries = [
        ([id], [piece], prob) for id, piece, prob in zip(top.tokens.ids, top.tokens.pieces, top.probs, strict=True)
    ]
    entries += [(target.tokens.ids, target.tokens.pieces, math.exp(target.logprob)) for target in prediction.targets]

    def entry(ids: list[int], pieces: list[bytes], prob: float) -> Line:
        came = ids == following
        return line(divided(pieces, MARKED if came else ""), Span("✓" * came, MARKED), " ", faint(rough_percent(prob)))

    return as_many_as_fit((entry(*each) for each in entries), room)


def _explained(prediction: Prediction, canvas: Canvas) -> Iterator[Line]:
    top = prediction.top
    listed = dict(zip(top.tokens.ids, zip(top.tokens.pieces, top.logits, strict=True), strict=True))
    listed |= {t.tokens.ids[0]: (t.tokens.pieces[0], t.logit) for t in prediction.targets if t.logit is not None}
    if listed:
        labels, logits = (
            [escapes.token(piece) for piece, _ in listed.values()],
            [logit for _, logit in listed.values()],
        )
        others = prediction.size - len(listed)
        yield from formulas.softmax(
            labels,
            logits,
            prediction.temperature,
            prediction.max_logit,
            prediction.exp_sum,
            others,
            canvas,
            prediction.unlisted_sum,
        )
    if any(target.logit is None for target in prediction.targets):
        yield from prose(
            "A target of several tokens gets the product of their probabilities, each after the last.", canvas.width
        )
