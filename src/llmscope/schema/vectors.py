"""What `embed` and `similarity` share: the choice of a text's vector, and the nearest tokens."""

from typing import Literal

from msgspec import Struct

from llmscope.schema.requests import TextRequest, listed, require, require_range
from llmscope.schema.results import Result, Tokens


class Subject(Struct):
    """What a vector stands for."""

    kind: Literal["table", "layer", "sentence"]  # where it comes from
    text: str
    tokens: Tokens  # those that it is made of
    around: tuple[str, str] | None = None  # the text just before and after a word in context


class Term(Struct):
    sign: int
    subject: Subject


class Nearest(Result, kw_only=True):
    """The tokens whose rows point most nearly the same way as the sum of the terms, best first."""

    terms: list[Term]
    tokens: Tokens
    cosines: list[float]
    layer: int | None = None


class VectorRequest(TextRequest, kw_only=True):
    layer: int | Literal["all"] | None = None
    word: str | list[str] = []
    static: bool = False
    exact: bool = False
    top: int = 10

    def check(self) -> None:
        super().check()
        require_range("--top", self.top, 0)
        require(all(map(str.strip, self.words)), "--word cannot be empty.")
        require(
            not (self.static and self.layer is not None), "--static reads no context, so it cannot go with --layer."
        )
        if self.layer is None:
            for flag, given in {
                "--word": self.words,
                "--bos/--no-bos": self.bos is not None,
                "--chat": self.chat,
            }.items():
                require(not given, f"{flag} is for vectors in context. Add --layer L; -1 is the last.")

    @property
    def words(self) -> list[str]:
        return listed(self.word)
