import math
from collections.abc import Iterator
from itertools import accumulate

from llmscope.schema.logits import Logits, Predicted, Prediction
from llmscope.schema.records import Record
from llmscope.schema.results import in_units
from llmscope.views.rows import Columns, Rows

RANKED = ("text", "rank", "id", "token", "logit", "prob", "cumulative", "entropy")
TARGETED = ("text", "target", "prob", "logprob", "rank", "ids")
WORKING = ("scaled", "exp", "exp_sum")


class View(Rows[Logits, Predicted]):
    NAMES = (*RANKED, *TARGETED, *WORKING, "share", "sampled_prob", "temperature", "position", "next_token", "kl")

    def own_fields(self) -> list[str]:
        request = self.request
        optional = {
            "share": len(request.targets) > 1,
            "sampled_prob": bool(request.filters),
            "temperature": len(request.temperatures) > 1,
            "position": request.each,
            "next_token": request.each,
            "kl": len(request.models) > 1,
            "logit": request.explain and bool(request.targets),
            **dict.fromkeys(WORKING, request.explain),
        }
        return [*(TARGETED if request.targets else RANKED), *(name for name, used in optional.items() if used)]

    @property
    def one_per_input(self) -> bool:
        request = self.request
        return (len(request.targets) or request.top) == len(request.temperatures) == 1 and not request.each

    def columns(self, model: str, record: Record, result: Predicted) -> Iterator[Columns]:
        following, bits = [*result.prompt.labels[1:], None], self.request.bits
        for prediction in result.predictions:
            columns = _targets(prediction) if prediction.targets else _ranked(prediction)
            if self.request.explain:
                columns |= _working(prediction, columns["logit"])
            yield columns | {
                "entropy": in_units(prediction.entropy, bits),
                "temperature": prediction.temperature,
                "position": prediction.position,
                "next_token": following[prediction.position],
                "kl": None if prediction.kl is None else in_units(prediction.kl, bits),
            }


def _ranked(prediction: Prediction) -> Columns:
    top = prediction.top
    return {
        "rank": list(range(1, len(top.probs) + 1)),
        "id": top.tokens.ids,
        "token": top.tokens.labels,
        "logit": top.logits,
        "prob": top.probs,
        "cumulative": [min(1.0, total) for total in accumulate(top.probs)],
        "sampled_prob": top.sampled,
    }


def _targets(prediction: Prediction) -> Columns:
    targets = prediction.targets
    return {
        "target": [target.word for target in targets],
        "prob": [math.exp(target.logprob) for target in targets],
        "logprob": [target.logprob for target in targets],
        "rank": [target.rank for target in targets],
        "ids": [tuple(target.tokens.ids) for target in targets],
        "share": [target.share for target in targets],
        "sampled_prob": [target.sampled for target in targets],
        "logit": [target.logit for target in targets],
    }


def _working(prediction: Prediction, logits: list[float | None]) -> Columns:
    scaled = [None if logit is None else (logit - prediction.max_logit) / prediction.temperature for logit in logits]
    exps = [None if value is None else math.exp(value) for value in scaled]
    return {"scaled": scaled, "exp": exps, "exp_sum": prediction.exp_sum}
