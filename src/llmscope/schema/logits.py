from msgspec import Struct

from llmscope.schema.requests import Filters, TextRequest, listed, require, require_range
from llmscope.schema.results import Result, Tokens


class Candidates(Struct):
    """The likeliest tokens, best first."""

    tokens: Tokens
    logits: list[float]
    probs: list[float]  # after temperature
    sampled: list[float]  # after the filters too: 0 for a token that they cut


class Target(Struct):
    word: str
    tokens: Tokens
    logprob: float
    sampled: float
    share: float | None  # of the targets' total; None if that is 0
    rank: int | None  # None for several tokens, like `logit`
    logit: float | None


class Prediction(Struct, kw_only=True):
    """The distribution of the token after `position`, at one temperature."""

    position: int
    temperature: float
    top: Candidates
    targets: list[Target]
    entropy: float  # nats
    kl: float | None  # nats, from the first model
    size: int  # rows in the softmax
    kept: int  # how many of them pass the filters
    max_logit: float
    exp_sum: float  # the softmax's denominator: the sum of exp((logit - max_logit) / T)
    unlisted_sum: float = 0.0  # the same over the tokens that are not listed; only when explaining
    next_prob: float | None = None  # of the token that really came next
    next_rank: int | None = None


class Predicted(Result, kw_only=True):
    prompt: Tokens
    predictions: list[Prediction]  # by position, then temperature


class Logits(TextRequest, kw_only=True):
    """The next token's probabilities: the `top` candidates (0 for all), or those of each `target`.

    `temperature` and `target` may be lists. `each` predicts after every token. `top_k`, `top_p`
    and `min_p` add the probability that is left after filtering.
    """

    replies = (Predicted,)

    top: int = 10
    temperature: float | list[float] = 1.0
    target: str | list[str] = []
    exact: bool = False
    each: bool = False
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    bits: bool = False
    explain: bool = False

    def check(self) -> None:
        super().check()
        require_range("--top", self.top, 0)
        require(self.temperatures, "-T needs a temperature.")
        for temperature in self.temperatures:
            require_range("-T", temperature, 0)
        require(all(self.targets), "--target cannot be empty.")
        require(len(set(self.targets)) == len(self.targets), "the same --target is given twice.")
        require(
            not (self.explain and 0 in self.temperatures),
            "--explain divides by the temperature, so it needs one above 0.",
        )
        _ = self.filters

    @property
    def temperatures(self) -> list[float]:
        return [float(temperature) for temperature in listed(self.temperature)]

    @property
    def targets(self) -> list[str]:
        return listed(self.target)

    @property
    def filters(self) -> Filters:
        return Filters(self.top_k, self.top_p, self.min_p)
