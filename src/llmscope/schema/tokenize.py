from typing import Literal

from msgspec import Struct

from llmscope.schema.requests import TextRequest, require, require_range
from llmscope.schema.results import Result, Tokens


class Merge(Struct):
    rank: int  # from 1: the order in which the vocabulary learned it
    left: bytes
    right: bytes
    pieces: list[bytes]  # the word after this merge


class WordTrace(Struct):
    """How the vocabulary builds one word's tokens."""

    start: list[bytes]  # the word as single bytes or characters
    merges: list[Merge]
    tokens: Tokens


class Tokenized(Result, kw_only=True):
    count: int
    tokens: Tokens | None = None
    starts: list[int | None] = []  # character offsets; None for a token that the tokenizer adds
    ends: list[int | None] = []
    roles: list[str] | None = None
    decoded: bytes = b""
    words: list[WordTrace] = []


class Tokenize(TextRequest, kw_only=True):
    """Cut texts into tokens.

    `show` picks the rows: one per token, the `count` or the `ids` of each text, the `text` that
    the given ids spell, or a `trace` of the merges. `fail_over` is a limit on the count.
    """

    replies = (Tokenized,)

    show: Literal["tokens", "count", "ids", "text", "trace"] = "tokens"
    fail_over: int | None = None

    def check(self) -> None:
        super().check()
        require_range("--fail-over", self.fail_over, 0)
        require(not (self.chat and self.show in ("text", "trace")), "--decode and --trace take no chat.")
        require(not (self.special and self.show == "trace"), "--trace shows merges, and special tokens have none.")
