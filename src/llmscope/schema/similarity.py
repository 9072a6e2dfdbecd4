from llmscope.schema.requests import ModelRequest
from llmscope.schema.results import Floats, Result, Tokens


class Cosines(Result, kw_only=True):
    """One word against each word after it: a row of the matrix's upper triangle."""

    tokens: Tokens
    others: list[str]
    cosines: Floats  # [others]; NaN where a vector is zero


class Similarity(ModelRequest, kw_only=True):
    """The cosine between the embeddings of every pair of words."""

    replies = (Cosines,)

    exact: bool = False
    special: bool = False

    @property
    def together(self) -> bool:
        return True
