import math
from collections.abc import Iterator

from llmscope.schema.records import Record
from llmscope.schema.similarity import Cosines, Similarity, Working
from llmscope.schema.vectors import Nearest
from llmscope.views.rows import Columns, Rows, nearest

PAIR = ("a", "b", "cosine")
WORKING = ("dot", "norm_a", "norm_b", "angle", "random_mean", "random_low", "random_high")


class View(Rows[Similarity, Cosines | Nearest]):
    NAMES = (*PAIR, *WORKING, *nearest.FIELDS, "layer")

    def own_fields(self) -> list[str]:
        request = self.request
        if request.analogy:
            return list(nearest.FIELDS)
        return [*PAIR, *["layer"] * (request.layer is not None), *WORKING * request.explain]

    @property
    def fields(self) -> list[str]:
        return [field for field in super().fields if field != "input" or not self.summarises]

    @property
    def summarises(self) -> bool:
        return self.request.together

    @property
    def one_per_input(self) -> bool:
        return self.request.analogy and self.request.top == 1

    def columns(self, model: str, record: Record, result: Cosines | Nearest) -> Iterator[Columns]:
        if isinstance(result, Nearest):
            yield nearest.columns(result)
            return
        cosines = [None if math.isnan(cosine) else cosine for cosine in result.cosines.flat()]
        yield {
            "a": result.subject.text,
            "b": [other for other in result.others for _ in result.layers],
            "cosine": cosines,
            "layer": result.layers * len(result.others),
            **(_working(result.working) if result.working else {}),
        }


def _working(working: Working) -> Columns:
    (norm_a, norm_b), chance = working.norms, working.chance
    cosine = max(-1.0, min(1.0, working.dot / norm_a / norm_b)) if norm_a and norm_b else None
    angle = None if cosine is None else math.degrees(math.acos(cosine))
    return dict(zip(WORKING, (working.dot, norm_a, norm_b, angle, chance.mean, chance.low, chance.high), strict=True))
