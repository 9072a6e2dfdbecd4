"""The rows that `embed --neighbors` and `similarity --analogy` share."""

from llmscope.schema.vectors import Nearest
from llmscope.views.rows import Columns

FIELDS = ("text", "rank", "id", "token", "cosine")


def columns(result: Nearest) -> Columns:
    return {
        "rank": list(range(1, len(result.cosines) + 1)),
        "id": result.tokens.ids,
        "token": result.tokens.labels,
        "cosine": result.cosines,
        "layer": result.layer,
    }
