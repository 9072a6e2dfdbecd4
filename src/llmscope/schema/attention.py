from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from llmscope.schema.requests import TextRequest, require, require_range
from llmscope.schema.results import Floats, Result, Tokens

Unit = Literal["token", "word", "role"]
Habit = Literal["sink", "previous", "duplicate", "induction"]


class Group(Struct):
    """Tokens that are taken as one: a lone token, a word, or all that has one role in a chat."""

    label: str
    positions: list[int]


class HeadSummary(Struct):
    """Where one head's attention goes, as shares of the whole, and its strongest distant link."""

    layer: int
    head: int
    sink: float
    previous: float
    itself: float
    following: float
    query: int
    key: int
    weight: float  # 0 when the text is too short to have a distant link


class HeadScore(Struct):
    layer: int
    head: int
    score: float


class Attended(Result, kw_only=True):
    tokens: Tokens
    causal: bool  # False for an encoder, whose tokens look both ways
    sinks: list[int]  # where idle heads rest: the first position, and an encoder's closing token


class Pattern(Attended, kw_only=True):
    layer: int | None  # None: averaged, as is a head
    heads: list[int | None]
    queries: list[Group]
    keys: list[Group]
    weights: Floats  # [head, query, key]
    overview: list[HeadSummary] = []

    def rows(self, nth: int) -> Iterator[list[float]]:
        """The weights of the nth of `heads`, a query at a time: as Python's floats, all at once take much memory."""
        values, width = memoryview(self.weights.data).cast("f"), len(self.keys)
        first = nth * len(self.queries)
        return (list(values[row * width : (row + 1) * width]) for row in range(first, first + len(self.queries)))


class Ranking(Attended, kw_only=True):
    heads: list[HeadScore]  # all of them, best first
    query: Group | None = None
    key: Group | None = None
    random: bool = False  # the tokens were drawn, not given


class Working(Attended, kw_only=True):
    """One head's sums for one query. The lists go by key."""

    layer: int
    head: int
    position: int
    query: list[float]
    keys: Floats  # [key, d_head]
    values: Floats
    scale: float
    softcap: float | None
    dots: list[float]
    biases: list[float] | None
    scaled: list[float]  # what the softmax is given, before the mask
    masked: list[bool]
    weights: list[float]
    output: list[float]


class Attention(TextRequest, kw_only=True):
    """How much each token attends to each other one.

    `layer` and `head` count from 0, and -1 is the last; one that is left out is averaged over, and
    `head="all"` gives each head of a layer. `by` adds tokens up into words or a chat's roles.

    `from_` and `to` each take a word or a position such as "@5". One of them keeps just that row or
    column; both rank the `top` heads by that weight. `find` ranks them by a habit, on a random
    sequence said twice (drawn with `seed`) if the text is empty. `explain` works out one head's
    weights for one token: `from_`, or else the last.
    """

    replies = (Pattern, Ranking, Working)

    layer: int | None = None
    head: int | Literal["all"] | None = None
    by: Unit = "token"
    from_: str | None = None
    to: str | None = None
    find: Habit | None = None
    seed: int = 0
    top: int = 10
    explain: bool = False

    def check(self) -> None:
        super().check()
        require_range("--top", self.top, 0)
        require_range("--seed", self.seed, 0)
        require("" not in (self.from_, self.to), "--from and --to take a word, or a position such as @5.")
        require(self.find or not self.seed, "--seed goes with --find, whose random text it draws.")
        require(self.chat or self.by != "role", "--by role needs a chat. Add --chat or --messages.")
        require(not (self.find and (self.from_ or self.to)), "--find scores the whole text. Leave out --from and --to.")
        require(not (self.ranks and self.by != "token"), "--by is for weights, not for ranking heads. Leave it out.")
        if self.explain:
            require(
                not (self.find or self.to or self.by != "token"),
                "--explain shows one token against all the others. Leave out --find, --to and --by.",
            )
            require(
                self.layer is not None and isinstance(self.head, int),
                "--explain works through one head. Name it, as in --layer 4 --head 3.",
            )
        require(
            self.head != "all" or self.layer is not None or self.ranks,
            "--head all shows the heads of one layer. Name it, as in --layer 4.",
        )

    @property
    def ranks(self) -> bool:
        """Whether the answer is a ranking of heads."""
        return bool(self.find or (self.from_ and self.to))

    @property
    def surveys(self) -> bool:
        """Whether nothing in particular is asked for, so that an overview of the heads would help."""
        return (self.layer, self.head, self.from_, self.to, self.by) == (None, None, None, None, "token")
