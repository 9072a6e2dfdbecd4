from msgspec import Struct

from llmscope.schema.requests import require
from llmscope.schema.results import Floats, Result
from llmscope.schema.vectors import Nearest, Subject, VectorRequest


class Embedding(Result, kw_only=True):
    subject: Subject
    layer: int | None
    vector: Floats  # [d_model]
    norm: float


class Plane(Struct):
    """Points on the first two principal components."""

    xs: list[float]
    ys: list[float]
    shares: tuple[float, float]  # of the variance, along each


class Point(Result, kw_only=True):
    subject: Subject
    layer: int | None
    x: float
    y: float
    shares: tuple[float, float]


class Positions(Result, kw_only=True):
    vectors: Floats  # [position, d_model]
    norms: list[float]
    busiest: list[int]  # the dimensions, from the one that varies most
    plane: Plane | None


class Embed(VectorRequest, kw_only=True):
    """Each word's row of the embedding matrix, or the mean of its tokens' rows.

    A word is taken as it stands in running text, with a space before it, unless `exact`. A sentence
    model gives its own sentence vectors instead, unless `static`. `layer` gives the vector after
    that block, for the whole text or for its `word` (one for all the texts, or one for each).

    `neighbors` lists the `top` nearest tokens, and `plot` gives each text's first two principal
    components. `positions` gives the learned position vectors, and takes the text "".
    """

    replies = (Embedding, Nearest, Point, Positions)

    neighbors: bool = False
    plot: bool = False
    positions: bool = False

    def check(self) -> None:
        super().check()
        require(self.layer != "all", "embed takes one --layer. `similarity --layer all` goes through them all.")
        require(not (self.neighbors and self.plot), "--neighbors and --plot are different views. Choose one.")
        require(
            not (self.positions and (self.neighbors or self.layer is not None)),
            "--positions reads no text, so it cannot go with --neighbors or --layer.",
        )

    @property
    def together(self) -> bool:
        return self.plot
