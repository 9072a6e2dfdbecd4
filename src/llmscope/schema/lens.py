from msgspec import Struct

from llmscope.schema.requests import TextRequest, listed, require, require_range
from llmscope.schema.results import Result, Tokens

DRAWN_TOKENS = 50  # more never fit on a line


class Tracked(Struct):
    """A target, as one layer sees it."""

    logprob: float
    rank: int | None  # None for several tokens


class Reading(Struct):
    """The residual stream after one block at one position, read as a prediction."""

    layer: int
    position: int
    top: Tokens
    probs: list[float]
    targets: list[Tracked]
    entropy: float  # nats
    # Euclidean lengths: of the stream, and of what each part of the block wrote into it.
    stream: float
    written: dict[str, float]

    @property
    def mixed(self) -> float | None:
        """What attention wrote, or the mixer that stands in its place."""
        return self.written.get("attention", self.written.get("mixer"))


class Neuron(Struct, array_like=True):
    layer: int
    index: int
    activation: float


class Lensed(Result, kw_only=True):
    prompt: Tokens
    position: int  # the last one looked at
    targets: list[Tokens] = []
    readings: list[Reading] = []  # by position, then layer
    neurons: list[Neuron] = []  # strongest first


class Lens(TextRequest, kw_only=True):
    """The logit lens: each layer's `top` tokens (0 for all), or its view of each `target`, which may be a list.

    It looks at the last token, at `position`, or with `each` at all of them, and at every layer or one
    `layer`; -1 is the last. `neurons` ranks the MLP neurons by the size of their activation instead.
    """

    replies = (Lensed,)

    top: int = 10
    target: str | list[str] = []
    exact: bool = False
    layer: int | None = None
    position: int | None = None
    each: bool = False
    neurons: bool = False
    bits: bool = False

    def check(self) -> None:
        super().check()
        require_range("--top", self.top, 0)
        require(all(self.targets), "--target cannot be empty.")
        require(len(set(self.targets)) == len(self.targets), "the same --target is given twice.")
        require(not self.each or self.position is None, "--each looks at every position. Leave out it or --position.")
        require(not (self.neurons and self.each), "--neurons looks at one position. Use --position instead of --each.")
        require(not (self.neurons and self.targets), "--neurons takes no --target. Leave out one of them.")

    def for_drawing(self) -> None:
        if not self.neurons and (self.each or self.layer is None):
            self.top = 1 if self.each else min(self.top or DRAWN_TOKENS, DRAWN_TOKENS)

    @property
    def targets(self) -> list[str]:
        return listed(self.target)
