from msgspec import Struct

from llmscope.errors import Error
from llmscope.schema.calc import LARGEST, Calculation, Vector, Worked, require_numbers
from llmscope.schema.requests import listed, require, require_range


class Distribution(Struct):
    temperature: float
    probs: Vector
    exp_sum: float  # the sum of exp((logit - largest) / T)


class Distributions(Worked):
    each: list[Distribution]


class Softmax(Calculation):
    """Probabilities from logits. `temperature` may be a list; 0 gives everything to the first of the largest."""

    logits: Vector
    temperature: float | list[float] = 1.0

    def check(self) -> None:
        require_numbers("softmax", self.logits)
        require(self.temperatures, "-T needs a temperature.")
        for temperature in self.temperatures:
            require_range("-T", temperature, 0)
            require(not 0 < temperature < 1 / LARGEST, f"-T {temperature} is too small to divide by. Use -T 0.")

    @property
    def temperatures(self) -> Vector:
        return listed(self.temperature)


class Losses(Worked):
    losses: Vector  # nats, like `total`
    total: float
    perplexity: float | None  # None if it is beyond any float


class Loss(Calculation):
    """The loss of each probability that was given to a right token. `total` gives one row for them all."""

    probs: Vector
    bits: bool = False
    total: bool = False

    def check(self) -> None:
        require_numbers("loss", self.probs)
        for prob in self.probs:
            if not 0 < prob <= 1:
                why = "Its loss would be infinite." if prob == 0 else "For logits, use calc softmax first."
                raise Error(f"a probability here is above 0 and at most 1, not {prob:g}. {why}")
