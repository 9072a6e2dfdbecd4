import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from llmscope.schema.generate import Generate, Generated, Sample, Written
from llmscope.schema.records import Answer, Record
from llmscope.schema.results import Partial
from llmscope.views import escapes
from llmscope.views.drawing import formulas
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import (
    FAINT,
    MARKED,
    Canvas,
    Line,
    Span,
    as_many_as_fit,
    ending,
    faint,
    flowed,
    heading,
    line,
    padded,
    prose,
    side_by_side,
    strong,
    width_of,
)
from llmscope.views.drawing.numbers import counted, decimal, percent, rough_percent, valued, whole
from llmscope.views.drawing.table import Column, table, text
from llmscope.views.pictures import Picture

ENDINGS = {
    "max_tokens": "reached --max-tokens",
    "stop": "reached a --stop text",
    "end_of_text": "the model ended the text",
    "context": "the context is full",
}


class View(Picture[Generate, Generated]):
    def __init__(self, request: Generate, canvas: Canvas) -> None:
        super().__init__(request, canvas)
        self._scale = Scale(canvas, 0, 1)
        self._column: int | None = None  # where streamed text has got to; None before any

    def begin(self, record: Record) -> Iterator[Line]:
        if self._streams:
            yield from self._heading(record)

    def partial(self, event: Partial) -> Line:
        assert isinstance(event, Written)
        if not self._streams:
            return []
        drawn = line(" " if self._column is None else "")
        for span in self._spans(event.spans):
            size, self._column = width_of([span]), self._column or 0
            if self._column and self._column + size > self.canvas.width:
                drawn.append(Span("\n "))
                self._column = 0
            drawn += [span, Span("\n ")] if span.text.endswith("↵") else [span]
            self._column = 0 if span.text.endswith("↵") else self._column + size
        return drawn

    @property
    def _streams(self) -> bool:
        request = self.request
        return (
            self.canvas.live and self.canvas.alone and request.samples == len(request.models) == 1 and not request.trace
        )

    def draw(self, answer: Answer[Generated]) -> Iterator[Line]:
        if not self._streams:
            yield from self._heading(answer.record)
        blocks = [partial(self._panel, *answered) for answered in answer.answered]
        yield from side_by_side(blocks, self.canvas, 68 if self.request.trace or self.request.explain else 36)

    def finish(self) -> Iterator[Line]:
        if not self.first and self.canvas.colour and not self.request.trace:
            yield []
            yield self._scale.legend("0", "1  probability")

    def _heading(self, record: Record) -> Iterator[Line]:
        request, item = self.request, record.input
        settings = {
            "temperature": request.temperature,
            "top-k": request.top_k,
            "top-p": request.top_p,
            "min-p": request.min_p,
        }
        facts = [f"{name} {value:g}" for name, value in settings.items() if value is not None] + [
            f"seed {request.seed}"
        ]
        facts = [self.name(request.models[0])] * (len(request.models) == 1) + (
            facts if request.temperature else ["greedy"]
        )
        prompt = item.messages[-1].content if item.messages else item.text
        words = [Span(_running(word)) for word in re.findall(r"\s*\S{1,20}|\s+", prompt[-self.canvas.width * 2 :])]
        yield from heading(
            line(ending(words, self.canvas.width - 2), Span(" ▸", MARKED)), " · ".join(facts), self.canvas.width
        )
        yield []

    def _panel(self, model: str, result: Generated, canvas: Canvas) -> Iterator[Line]:
        request, samples = self.request, result.samples
        if len(request.models) > 1:
            yield from flowed([strong(self.name(model))], canvas.width)
        if len(samples) > 1 and not (request.trace or request.explain):
            yield from self._counted(samples, canvas)
        else:
            for number, sample in enumerate(samples):
                if number:
                    yield []
                yield from self._sample(sample, canvas)
        if request.match is not None:
            yield []
            yield from prose(str(request.rate(result)), canvas.width, "bold")

    def _sample(self, sample: Sample, canvas: Canvas) -> Iterator[Line]:
        if not self._streams:
            yield from self._wrapped(sample, canvas.width)
        elif self._column is not None:
            yield []  # ends the streamed line
        yield []
        if self.request.trace:
            yield from self._trace(sample, canvas)
            yield []
        if self.request.explain:
            labels = [escapes.token(piece) for piece in sample.tokens.pieces]
            yield from formulas.chain_rule(labels, [-logprob for logprob in sample.logprobs], False, canvas)
            yield []
        facts = [
            counted(len(sample.tokens), "token"),
            f"logprob {decimal(sum(sample.logprobs))}",
            ENDINGS[sample.stop_reason],
        ]
        yield from prose(" · ".join(facts), canvas.width)

    def _counted(self, samples: list[Sample], canvas: Canvas) -> Iterator[Line]:
        counts = Counter(sample.continuation for sample in samples).most_common()
        examples = {sample.continuation: sample for sample in reversed(samples)}
        digits, listed = len(whole(counts[0][1])), counts[: self.request.top or None]
        for continuation, count in listed:
            sample = examples[continuation]
            mark = "" if self.request.match is None else "✓ " if self.request.matches(sample) else "  "
            margin = line(strong(f"{whole(count):>{digits}}"), faint("× "), Span(mark, MARKED))
            for at, part in enumerate(
                list(self._wrapped(sample, max(4, canvas.width - width_of(margin)))) or [line(faint("(empty)"))]
            ):
                yield line(padded([], width_of(margin)) if at else margin, part)
        yield []
        more = f"; -n 0 shows the other {len(counts) - len(listed):,}" if len(listed) < len(counts) else ""
        yield from prose(f"{len(counts):,} different among {len(samples):,} samples{more}", canvas.width)

    def _trace(self, sample: Sample, canvas: Canvas) -> Iterator[Line]:
        steps, filtered = sample.steps, bool(self.request.filters)
        probs = [math.exp(logprob) for logprob in sample.logprobs]
        columns = [
            Column("", [faint(str(number)) for number in range(1, len(steps) + 1)], spare=4),
            text(
                "chosen",
                [
                    self._scale.painted(escapes.token(piece), p)
                    for piece, p in zip(sample.tokens.pieces, probs, strict=True)
                ],
            ),
            Column("prob.", list(map(percent, probs))),
            Column("rank", [whole(step.rank) for step in steps], spare=1),
            Column("kept", [whole(step.kept) for step in steps], spare=3) if filtered else None,
            Column("cut", [rough_percent(step.cut) for step in steps], spare=2) if filtered else None,
        ]
        room = canvas.width - max(map(width_of, table(columns, canvas.width))) - 2
        alternatives = []
        for step, chosen in zip(steps, sample.tokens.ids, strict=True):
            entries = [
                line(
                    Span(valued(escapes.token(piece), prob), MARKED if id == chosen else FAINT if cut else ""),
                    faint(valued(f"{'✗' * cut} {rough_percent(prob)}", prob)),
                )
                for id, piece, prob, sampled in zip(
                    step.top.tokens.ids, step.top.tokens.pieces, step.top.probs, step.top.sampled, strict=True
                )
                for cut in [filtered and not sampled]
            ]
            alternatives.append(as_many_as_fit(entries, room))
        yield from table([*columns, text("likeliest", alternatives)], canvas.width)
        if filtered:
            yield from prose(
                "kept: tokens that pass the filters; cut: the probability of the rest, marked ✗", canvas.width
            )

    def _wrapped(self, sample: Sample, width: int) -> Iterator[Line]:
        return flowed(self._spans(sample.spans), width, breaks=lambda span: span.text.endswith("↵"))

    def _spans(self, written: list[tuple[str, float]]) -> Line:
        return [
            self._scale.painted(_running(part), prob)
            for piece, prob in written
            for part in re.findall(r"[^\n]*\n|[^\n]+", piece)
        ]


def _running(text: str) -> str:
    """Text that is read as prose keeps its spaces."""
    return escapes.printable(text.replace("\n", "↵"))
