"""The one sampler. The distribution that `logits` shows is the one that `generate` draws from."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from llmscope.core.tokenizer import Tokenizer
from llmscope.schema.logits import Candidates
from llmscope.schema.requests import Filters

Vector = NDArray[np.float64]


class Distribution:
    """softmax(logits / T) over the vocabulary, and what the filters leave of it. Ties go to the lower id."""

    def __init__(self, logits: NDArray[np.floating], temperature: float = 1.0, filters: Filters | None = None):
        self.logits, self.temperature, self._filters = logits, temperature, filters
        self.best = int(logits.argmax())

    @cached_property
    def scaled(self) -> Vector:
        """logits / T, less the largest, so that exp cannot overflow."""
        if self.temperature == 0:
            return np.where(np.arange(len(self.logits)) == self.best, 0.0, -np.inf)
        scaled = self.logits.astype(np.float64)
        scaled -= scaled[self.best]
        if self.temperature != 1:
            with np.errstate(over="ignore"):
                scaled /= self.temperature
        return scaled

    @cached_property
    def _exps(self) -> Vector:
        return np.exp(self.scaled)

    @cached_property
    def exp_sum(self) -> float:
        return float(self._exps.sum())

    @cached_property
    def probs(self) -> Vector:
        return self._exps / self.exp_sum

    def logprob(self, id: int) -> float:
        return float(self.scaled[id] - np.log(self.exp_sum))

    @property
    def entropy(self) -> float:
        """-sum(p ln p), in nats."""
        mean_scaled = (self._exps * np.maximum(self.scaled, -1e4)).sum() / self.exp_sum  # 0 * -inf is NaN
        return float(np.log(self.exp_sum) - mean_scaled)

    def rank(self, id: int) -> int:
        logit = self.logits[id]
        return 1 + int(np.count_nonzero(self.logits[:id] >= logit) + np.count_nonzero(self.logits[id:] > logit))

    def top(self, count: int) -> NDArray[np.intp]:
        """The ids of the `count` likeliest tokens (0 for all), best first."""
        if not 0 < count < len(self.logits):
            return np.argsort(-self.logits, kind="stable")
        contenders = np.flatnonzero(self.logits >= np.partition(self.logits, -count)[-count])
        return contenders[np.argsort(-self.logits[contenders], kind="stable")[:count]]

    @cached_property
    def kept(self) -> NDArray[np.intp] | None:
        """The ids that pass top-k, then top-p, then min-p, in transformers' order. None: all of them."""
        filters = self._filters
        if self.temperature == 0:
            return np.array([self.best])
        if not filters:
            return None
        count = min(filters.top_k or len(self.probs), len(self.probs))
        if filters.top_p is not None and filters.top_p < 1:
            if filters.top_k:
                mass = np.cumsum(self.probs[self.top(count)])
                wanted = filters.top_p * mass[-1]
            else:  # sorting is slow, and the likeliest few nearly always hold enough
                enough = (self.probs[self.probs >= floor] for floor in (1e-3, 1e-4, 1e-5, 1e-6))
                likeliest = next((probs for probs in enough if probs.sum() > filters.top_p + 1e-9), self.probs)
                mass, wanted = np.cumsum(np.sort(likeliest)[::-1]), filters.top_p
            count = min(count, int(np.searchsorted(mass, wanted)) + 1)
        if filters.min_p is not None:
            count = min(count, int(np.count_nonzero(self._exps >= filters.min_p)))  # the best one's exp is 1
        return self.top(count) if count < len(self.probs) else None

    @property
    def kept_count(self) -> int:
        return len(self.logits if self.kept is None else self.kept)

    @cached_property
    def sampled(self) -> Vector:
        """The chance of drawing each token."""
        if self.kept is None:
            return self.probs
        sampled = np.zeros_like(self.probs)
        sampled[self.kept] = self.probs[self.kept] / self.probs[self.kept].sum()
        return sampled

    def draw(self, generator: np.random.Generator) -> int:
        """Gumbel-max, written as a race of exponential clocks.

        Every token has its own noise, so a rounding error changes a draw only in a near tie.
        """
        if self.temperature == 0:
            return self.best
        clocks = generator.standard_exponential(len(self.logits))
        if self.kept is None:
            return int((self._exps / clocks).argmax())
        return int(self.kept[(self._exps[self.kept] / clocks[self.kept]).argmax()])

    def candidates(self, count: int, tokenizer: Tokenizer) -> Candidates:
        ids = self.top(count)
        columns = (values[ids].tolist() for values in (self.logits, self.probs, self.sampled))
        return Candidates(tokenizer.tokens(ids.tolist()), *columns)

    def divergence_to(self, other: "Distribution") -> float:
        """KL(self ‖ other) in nats. Rows that only one of the two models has spell no token, and are left out."""
        size = min(len(self.logits), len(other.logits))
        p, q = (Distribution(each.logits[:size], each.temperature) for each in (self, other))
        possible = p.probs > 0
        log_ratio = p.scaled[possible] - q.scaled[possible] + np.log(q.exp_sum / p.exp_sum)
        return max(0.0, float((p.probs[possible] * log_ratio).sum()))


def generator_for(seed: int, input: int, sample: int) -> np.random.Generator:
    """Each sample has its own stream, so it does not depend on what else is drawn."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(input, sample)))
