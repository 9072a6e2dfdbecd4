import math
from collections.abc import Iterator

from llmscope.schema.records import Record
from llmscope.schema.similarity import Cosines, Similarity
from llmscope.views.rows import Columns, Rows


class View(Rows[Similarity, Cosines]):
    LEAD = ("model",)
    NAMES = ("a", "b", "cosine")

    @property
    def summarises(self) -> bool:
        return True

    def columns(self, model: str, record: Record, result: Cosines) -> Iterator[Columns]:
        cosines = [None if math.isnan(cosine) else cosine for cosine in result.cosines.flat()]
        yield {"a": record.input.text, "b": result.others, "cosine": cosines}
