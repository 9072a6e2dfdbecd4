from msgspec import Struct

from llmscope.schema.calc import LARGEST, Calculation, Worked
from llmscope.schema.requests import require

FLOPS_PER_PARAM_AND_TOKEN = 6  # a multiply and an add forwards, and twice that backwards
TOKENS_PER_PARAMETER = 20  # Chinchilla: 70 billion parameters on 1.4 trillion tokens


class Split(Struct):
    params: float
    tokens: float


class Budget(Worked):
    flops: float
    run: Split
    optimal: Split  # of the same operations


class Compute(Calculation, kw_only=True):
    """flops = 6 × params × tokens. Two of them give the third; one alone gives the compute-optimal run."""

    params: float | None = None
    tokens: float | None = None
    flops: float | None = None

    def check(self) -> None:
        values = {"--params": self.params, "--tokens": self.tokens, "--flops": self.flops}
        given = {flag: value for flag, value in values.items() if value is not None}
        require(len(given) in (1, 2), "give one or two of --params, --tokens and --flops, such as --params 70e9.")
        for flag, value in given.items():
            require(1 <= value <= LARGEST, f"{flag} must be from 1 to {LARGEST:g}, not {value:g}.")
