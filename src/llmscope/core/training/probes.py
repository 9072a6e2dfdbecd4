"""What is measured of a network between steps, by the code that `loss`, `logits` and `generate` use."""

import math
from collections.abc import Generator
from typing import TypeVar

import numpy as np

from llmscope.core.network import Network
from llmscope.core.sampling import Distribution
from llmscope.core.scoring import score
from llmscope.core.training.examples import Passage
from llmscope.core.windows import Sequence

T = TypeVar("T")
SAMPLE_TOKENS = 32
TEMPERATURE = 0.7


def held_out_loss(network: Network, passages: list[Passage], window: int) -> float | None:
    all_scores = _outcome(score(network, [each.sequence for each in passages], window, window // 2))
    logprobs = [
        scores.logprob[at - sequence.scored.start]
        for (sequence, positions), scores in zip(passages, all_scores, strict=True)
        for at in positions
    ]
    return -math.fsum(logprobs) / len(logprobs) if logprobs else None


def watched(network: Network, prompt: list[int], target: list[int]) -> tuple[float, int | None]:
    """The target's probability after the prompt, and its rank if it is one token."""
    ids = prompt + target
    sequence = Sequence(ids, 0, range(len(prompt), len(ids)))
    [scores] = _outcome(score(network, [sequence], len(ids), len(ids), detail=True))
    return math.exp(scores.logprob.sum()), int(scores.rank[0]) if len(target) == 1 else None


def sample(network: Network, prompt: list[int], stop_ids: set[int], generator: np.random.Generator) -> list[int]:
    ids, decoding = list(prompt), network.decoder.begin()
    while len(ids) < min(len(prompt) + SAMPLE_TOKENS, (network.context or math.inf) + 1):
        logits = decoding.advance([ids])
        if (drawn := Distribution(logits[0].cpu().numpy(), TEMPERATURE).draw(generator)) in stop_ids:
            break
        ids.append(drawn)
    return ids[len(prompt) :]


def _outcome(work: Generator[object, None, T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as end:
        outcome: T = end.value
        return outcome
