from llmscope.schema.requests import ModelRequest
from llmscope.schema.results import Floats, Result, Tokens


class Embedding(Result, kw_only=True):
    tokens: Tokens
    vector: Floats  # [d_model]
    norm: float


class Embed(ModelRequest, kw_only=True):
    """Each word's row of the embedding matrix, or the mean of its tokens' rows.

    A word is taken as it stands in running text, with a space before it, unless `exact`.
    """

    replies = (Embedding,)

    exact: bool = False
    special: bool = False
