"""What the explorer needs that the commands' results leave out: whole arrays, to be looked at in many ways."""

from typing import Literal

from msgspec import Struct

from llmscope.schema.requests import TextRequest
from llmscope.schema.results import Floats, Result, Tokens
from llmscope.schema.vectors import Nearest

MOST_TOKENS = 2_048  # `loss` reads a longer text in windows
MOST_WEIGHTS = 2_000_000  # of attention, in one answer
NEIGHBORS = 30


class Opened(Result, kw_only=True):
    """The model is loaded. The lists go by id."""

    pieces: list[bytes]
    written: list[bytes]  # what each token adds to running text
    specials: list[int]
    text: str  # the input, within its chat template if it has one


class Forecast(Result, kw_only=True):
    tokens: Tokens
    losses: list[float | None]  # nats; None for the first token, which nothing predicts
    logits: Floats  # [vocabulary], for the token after the last


class LayerWeights(Struct):
    layer: int
    weights: Floats  # [head, query, key]


class Gaze(Result, kw_only=True):
    """Every head's attention from a run of tokens: all of them, unless the text is long."""

    tokens: Tokens
    first: int  # the position of the first query
    layers: list[LayerWeights]  # those that attend

    @property
    def queries(self) -> range:
        return range(self.first, self.first + self.layers[0].weights.shape[1])

    def row(self, nth: int, head: int, position: int) -> list[float]:
        """The weights that the token at `position` gives to each up to itself, in the nth of `layers`."""
        start = (head * len(self.queries) + position - self.first) * len(self.tokens)
        return list(memoryview(self.layers[nth].weights.data).cast("f")[start : start + position + 1])


class Explore(TextRequest, kw_only=True):
    """One `part` of the explorer's screen."""

    replies = (Opened, Forecast, Gaze, Nearest)

    part: Literal["model", "forecast", "attention", "neighbors"] = "model"
    tail: tuple[int, ...] = ()  # tokens after the text, which stop within a character
    position: int = 0  # a token whose attention is wanted
    last: int | None = None  # the layer at which that pass stops; None for all of them
    token: int = 0  # the id whose neighbours are wanted
