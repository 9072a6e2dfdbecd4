from msgspec import Struct

from llmscope.schema.requests import require
from llmscope.schema.results import Floats, Result
from llmscope.schema.vectors import Nearest, Subject, VectorRequest

LAYERED_TEXTS = 500  # at most, against each other through all the layers


class Chance(Struct):
    """The cosines of random tokens, put in the places of the two that are compared."""

    pairs: int
    mean: float
    low: float  # the 5th percentile
    high: float  # the 95th
    below: float | None  # the share of them that is under the real cosine


class Working(Struct):
    vectors: Floats  # [2, d_model]
    dot: float
    norms: tuple[float, float]
    chance: Chance


class Cosines(Result, kw_only=True):
    """One text against each text after it, which is a row of the upper triangle, or against its partner."""

    subject: Subject
    others: list[str]
    layers: list[int | None]  # [None] for vectors that come from no layer
    cosines: Floats  # [others, layers]; NaN where a vector is zero
    partner: Subject | None = None
    working: Working | None = None


class Similarity(VectorRequest, kw_only=True):
    """The cosine between the vectors of every pair of texts. The vectors are those of `embed`.

    `layer` may be "all". With `pairs`, each input is two texts, which are compared with each other only.
    With `analogy`, each is a sum such as "king - man + woman", and the rows are its `top` nearest tokens.
    `explain` adds the dot product, the norms, the angle and what random tokens score.
    """

    replies = (Cosines, Nearest)

    pairs: bool = False
    analogy: bool = False
    explain: bool = False

    def check(self) -> None:
        super().check()
        require(
            not (self.analogy and (self.pairs or self.explain or self.layer is not None)),
            "--analogy adds up rows of the embedding matrix, so it cannot go with --pairs, --explain or --layer.",
        )
        require(not (self.explain and self.layer == "all"), "--explain works out one cosine, so it needs one --layer.")
        require(
            not (self.pairs and len(self.words) > 2), "--pairs takes one --word, or one for each of the two columns."
        )

    @property
    def together(self) -> bool:
        return not (self.pairs or self.analogy)
