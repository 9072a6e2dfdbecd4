import math
from typing import Literal

from msgspec import Struct

from llmscope.schema.requests import TextRequest, require, require_range
from llmscope.schema.results import Result, Tokens


class Totals(Struct):
    """Sums over scored tokens. With none scored, nothing can be derived from them."""

    tokens: int = 0
    nats: float = 0.0
    size: int = 0  # bytes that the tokens spell

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.tokens + other.tokens, self.nats + other.nats, self.size + other.size)

    @property
    def total(self) -> float | None:
        return self.nats if self.tokens else None

    @property
    def mean(self) -> float | None:
        return self.nats / self.tokens if self.tokens else None

    @property
    def perplexity(self) -> float | None:
        if self.mean is None:
            return None
        return math.exp(self.mean) if self.mean < 709 else math.inf

    @property
    def bits_per_byte(self) -> float | None:
        return self.nats / math.log(2) / self.size if self.size else None


class TokenLoss(Struct, array_like=True):
    """One token of the text. The rest is None if nothing came before it."""

    position: int
    id: int
    piece: bytes
    loss: float | None = None  # nats
    rank: int | None = None
    entropy: float | None = None
    expected_id: int | None = None
    expected: bytes | None = None


class WordLoss(Struct, array_like=True):
    word: str
    start: int
    end: int
    tokens: int
    loss: float | None  # nats, with the word-boundary correction
    uncorrected: float | None


class Scored(Result, kw_only=True):
    totals: Totals
    context: Tokens | None = None  # what was read before the text; with `tokens` only
    tokens: list[TokenLoss] = []
    words: list[WordLoss] = []


class Loss(TextRequest, kw_only=True):
    """How surprised the model is by each text, `by` text, token or word.

    `context` is read first and not scored. A text longer than `window` tokens is scored in windows
    `stride` apart. `total` gives one row for all the texts.
    """

    replies = (Scored,)

    by: Literal["text", "token", "word"] = "text"
    context: str | None = None
    exact: bool = False
    window: int | None = None
    stride: int | None = None
    total: bool = False
    bits: bool = False
    explain: bool = False
    detail: bool = False  # score tokens and words whatever the rows are, for drawing

    def for_drawing(self) -> None:
        self.detail = True

    def check(self) -> None:
        super().check()
        require_range("--window", self.window, 2)
        require_range("--stride", self.stride, 1)
        require(not self.total or self.by == "text", f"--total adds up texts; drop --by {self.by}.")
        require(
            not (self.window and self.stride and self.stride >= self.window),
            "--stride must be less than --window, so that every token has one before it.",
        )
