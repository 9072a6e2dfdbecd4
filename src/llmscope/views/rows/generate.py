import math
from collections.abc import Iterator

from llmscope.schema.generate import Generate, Generated, Sample, Written
from llmscope.schema.records import Record
from llmscope.schema.results import Partial
from llmscope.views.rows import Columns, Rows

SAMPLES = ("sample", "text", "continuation", "ids", "logprob", "stop_reason")
STEPS = (
    "sample",
    "step",
    "id",
    "token",
    "prob",
    "rank",
    "sampled_prob",
    "kept",
    "cut",
    "alternatives",
    "alternative_probs",
)


class View(Rows[Generate, Generated]):
    NAMES = (*SAMPLES, *STEPS, "matched")
    EXPLAINS = False

    def __init__(self, request: Generate) -> None:
        super().__init__(request)
        self._too_often: list[str] = []

    def own_fields(self) -> list[str]:
        return [*(STEPS if self.request.trace else SAMPLES), *["matched"] * (self.request.match is not None)]

    @property
    def one_per_input(self) -> bool:
        return self.request.samples == 1 and not self.request.trace

    def observe(self, model: str, record: Record, result: Generated) -> None:
        limit = self.request.max_rate
        if limit is not None and self.request.rate(result).observed > limit:
            self._too_often.append(f"{self._rate(model, result)}, over --max-rate {limit:g}.")

    @property
    def checks(self) -> bool:
        return self.request.max_rate is not None

    def findings(self) -> list[str]:
        return self._too_often

    def remarks(self, model: str, record: Record, result: Generated) -> list[str]:
        return [] if self.request.match is None else [f"{self._rate(model, result)}."]

    def _rate(self, model: str, result: Generated) -> str:
        return f"input {result.input}, {model}: {self.request.rate(result)}"

    def columns(self, model: str, record: Record, result: Generated) -> Iterator[Columns]:
        for number, sample in enumerate(result.samples, 1):
            whole = {
                "continuation": sample.continuation,
                "ids": tuple(sample.tokens.ids),
                "logprob": math.fsum(sample.logprobs),
                "stop_reason": sample.stop_reason,
            }
            shared = {"sample": number, "matched": self.request.matches(sample)}
            yield shared | (_steps(sample) if self.request.trace else whole)

    def is_bare(self, alone: bool, on_screen: bool) -> bool:
        return alone and not on_screen and self.one_per_input and len(self.request.models) == 1

    def bare(self, model: str, record: Record, result: Generated, alone: bool) -> bytes:
        return b"\n"  # the text has been streamed

    def bare_partial(self, event: Partial) -> bytes:
        assert isinstance(event, Written)
        return "".join(text for text, _ in event.spans).encode()


def _steps(sample: Sample) -> Columns:
    steps = sample.steps
    return {
        "step": list(range(1, len(steps) + 1)),
        "id": sample.tokens.ids,
        "token": sample.tokens.labels,
        "prob": [math.exp(logprob) for logprob in sample.logprobs],
        "rank": [step.rank for step in steps],
        "sampled_prob": [step.sampled for step in steps],
        "kept": [step.kept for step in steps],
        "cut": [step.cut for step in steps],
        "alternatives": [tuple(step.top.tokens.labels) for step in steps],
        "alternative_probs": [tuple(step.top.probs) for step in steps],
    }
