from msgspec import Struct

from llmscope.schema.requests import TextRequest
from llmscope.schema.results import Floats, Result, Tokens


class HeadSummary(Struct):
    """Where one head's attention goes, as shares of the whole, and its strongest distant link."""

    layer: int
    head: int
    first: float
    previous: float
    itself: float
    query: int
    key: int
    weight: float  # 0 when the text is too short to have a distant link


class Pattern(Result, kw_only=True):
    tokens: Tokens
    layer: int | None  # None: averaged
    head: int | None
    weights: Floats  # [query, key]
    overview: list[HeadSummary] = []


class Attention(TextRequest, kw_only=True):
    """How much each token attends to each other one.

    `layer` and `head` count from 0, and -1 is the last; one that is left out is averaged over.
    """

    replies = (Pattern,)

    layer: int | None = None
    head: int | None = None
