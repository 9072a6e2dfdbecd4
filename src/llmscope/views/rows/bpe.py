from collections.abc import Iterator

from llmscope.schema.bpe import Bpe, Learned
from llmscope.schema.records import Record
from llmscope.views.rows import Columns, Rows


class View(Rows[Bpe, Learned]):
    LEAD = ()
    NAMES = ("step", "left", "right", "token", "count")

    @property
    def summarises(self) -> bool:
        return True

    def columns(self, model: str, record: Record, result: Learned) -> Iterator[Columns]:
        pairs = [step.pair for step in result.vocabulary.steps] if result.vocabulary else []
        yield {
            "step": list(range(1, len(pairs) + 1)),
            "left": [pair.left for pair in pairs],
            "right": [pair.right for pair in pairs],
            "token": [pair.left + pair.right for pair in pairs],
            "count": [pair.count for pair in pairs],
        }
