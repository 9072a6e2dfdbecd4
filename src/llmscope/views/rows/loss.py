import math
from collections.abc import Iterator

from llmscope.schema.loss import Loss, Scored, Totals
from llmscope.schema.records import Record
from llmscope.schema.results import in_units, label
from llmscope.views.rows import Columns, Rows

FIELDS = {
    "text": ["text", "tokens", "loss", "total", "perplexity", "bits_per_byte"],
    "token": ["position", "id", "token", "prob", "loss", "rank", "entropy", "expected", "expected_id"],
    "word": ["word_index", "word", "start", "end", "tokens", "loss", "loss_uncorrected"],
}


class View(Rows[Loss, Scored]):
    NAMES = tuple(field for fields in FIELDS.values() for field in fields)
    EXPLAINS = False

    def __init__(self, request: Loss) -> None:
        super().__init__(request)
        self._sums: dict[str, Totals] = {}

    def own_fields(self) -> list[str]:
        return FIELDS[self.request.by]

    @property
    def one_per_input(self) -> bool:
        return self.request.by == "text" and not self.request.total

    @property
    def summarises(self) -> bool:
        return self.request.total

    def columns(self, model: str, record: Record, result: Scored) -> Iterator[Columns]:
        if self.request.total:
            self._sums[model] = self._sums.get(model, Totals()) + result.totals
        elif self.request.by == "text":
            yield self._totals(result.totals)
        elif self.request.by == "token":
            tokens = result.tokens
            yield {
                "position": [token.position for token in tokens],
                "id": [token.id for token in tokens],
                "token": [label(token.piece) for token in tokens],
                "prob": [None if token.loss is None else math.exp(-token.loss) for token in tokens],
                "loss": [self._units(token.loss) for token in tokens],
                "rank": [token.rank for token in tokens],
                "entropy": [self._units(token.entropy) for token in tokens],
                "expected": [None if token.expected is None else label(token.expected) for token in tokens],
                "expected_id": [token.expected_id for token in tokens],
            }
        else:
            words = result.words
            yield {
                "word_index": list(range(len(words))),
                "word": [word.word for word in words],
                "start": [word.start for word in words],
                "end": [word.end for word in words],
                "tokens": [word.tokens for word in words],
                "loss": [self._units(word.loss) for word in words],
                "loss_uncorrected": [self._units(word.uncorrected) for word in words],
            }

    def closing(self) -> Iterator[Columns]:
        return ({"model": model} | self._totals(totals) for model, totals in self._sums.items())

    def _totals(self, totals: Totals) -> Columns:
        return {
            "tokens": totals.tokens,
            "loss": self._units(totals.mean),
            "total": self._units(totals.total),
            "perplexity": totals.perplexity,
            "bits_per_byte": totals.bits_per_byte,
        }

    def _units(self, nats: float | None) -> float | None:
        return None if nats is None else in_units(nats, self.request.bits)
