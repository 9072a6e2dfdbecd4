from collections.abc import Iterator

from llmscope.schema.attention import Attention, Pattern
from llmscope.schema.records import Record
from llmscope.views.rows import Columns, Rows


class View(Rows[Attention, Pattern]):
    NAMES = ("layer", "head", "query", "key", "query_token", "key_token", "weight")

    def columns(self, model: str, record: Record, result: Pattern) -> Iterator[Columns]:
        labels = result.tokens.labels
        keys = list(range(len(labels)))
        for query, weights in enumerate(result.weights.rows()):
            yield {
                "layer": result.layer,
                "head": result.head,
                "query": query,
                "key": keys,
                "query_token": labels[query],
                "key_token": labels,
                "weight": weights,
            }
