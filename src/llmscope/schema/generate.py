import math
import os
import re
from typing import Literal

from msgspec import Struct

from llmscope.errors import Error
from llmscope.schema import limits
from llmscope.schema.logits import Candidates
from llmscope.schema.requests import Filters, TextRequest, listed, require, require_range
from llmscope.schema.results import Partial, Result, Tokens

MATCH_SECONDS = 2  # for one continuation
StopReason = Literal["max_tokens", "stop", "end_of_text", "context"]


class Written(Partial):
    """Whole characters that are now known to be part of a lone continuation."""

    spans: list[tuple[str, float]]  # text, and the probability of the token that wrote it


class Step(Struct):
    """How one token was chosen."""

    rank: int
    sampled: float  # its probability after temperature and filters
    kept: int  # tokens that passed the filters
    cut: float  # the probability of those that did not
    top: Candidates


class Sample(Struct):
    tokens: Tokens
    logprobs: list[float]  # the model's own, before temperature
    spans: list[tuple[str, float]]
    stop_reason: StopReason
    steps: list[Step]  # only when tracing

    @property
    def continuation(self) -> str:
        return "".join(text for text, _ in self.spans)


class Generated(Result, kw_only=True):
    samples: list[Sample]


class Rate(Struct):
    """How often samples matched."""

    matched: int
    samples: int

    @property
    def observed(self) -> float:
        return self.matched / self.samples

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% score interval, which stays honest at 0 and at all matches."""
        z, n, p = 1.959963984540054, self.samples, self.observed
        centre = p + z * z / (2 * n)
        spread = z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
        scale = 1 + z * z / n
        return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)

    def __str__(self) -> str:
        low, high = self.interval
        counted = f"{self.matched:,} of {self.samples:,} samples match"
        return f"{counted}: {self.observed:.1%} (95% interval {low:.1%} to {high:.1%})"


class Generate(TextRequest, kw_only=True):
    """Continue each text, greedily unless a temperature, a filter, a seed or several samples are asked for.

    `stop` may be a list. `trace` gives a row per step, with the `top` alternatives. `match` is a
    regular expression to look for in each continuation.
    """

    replies = (Generated, Written)

    max_tokens: int = 40
    stop: str | list[str] = []
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    seed: int | None = None
    samples: int = 1
    trace: bool = False
    top: int = 10
    match: str | None = None
    max_rate: float | None = None
    explain: bool = False

    def check(self) -> None:
        super().check()
        require_range("--max-tokens", self.max_tokens, 1, limits.NEW_TOKENS)
        require_range("-T", self.temperature, 0)
        require_range("--seed", self.seed, 0)
        require_range("--samples", self.samples, 1, limits.SAMPLES)
        require_range("--top", self.top, 0)
        require_range("--max-rate", self.max_rate, 0, 1)
        require(all(self.stops), "--stop cannot be empty.")
        require(self.max_rate is None or self.match is not None, "--max-rate needs --match.")
        try:
            re.compile(self.match or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise Error(f"--match is not a regular expression: {error}.") from None

        # Settle the defaults here, so that the request alone reproduces the run.
        sampling = bool(self.filters) or self.seed is not None or self.samples > 1
        if self.temperature is None:
            self.temperature = 1.0 if sampling else 0.0
        if self.seed is None and self.temperature > 0:
            self.seed = int.from_bytes(os.urandom(3))

    @property
    def stops(self) -> list[str]:
        return listed(self.stop)

    @property
    def filters(self) -> Filters:
        return Filters(self.top_k, self.top_p, self.min_p)

    def matches(self, sample: Sample) -> bool:
        if self.match is None:
            return False
        import regex  # unlike re, it can give up

        try:
            return regex.search(self.match, sample.continuation, timeout=MATCH_SECONDS) is not None
        except TimeoutError:
            raise Error("--match takes too long. Avoid a repeat inside a repeat, as in (a+)+.") from None

    def rate(self, result: Generated) -> Rate:
        return Rate(sum(map(self.matches, result.samples)), len(result.samples))
