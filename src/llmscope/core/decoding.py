"""Next-token logits step after step, by whichever shortcuts give the model's own numbers."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicLayer

from llmscope.core.anatomy import rounding

if TYPE_CHECKING:
    from llmscope.core.network import Network


class Decoder:
    """What a network's key/value cache can do. Architectures differ, so each use is tried against plain passes."""

    def __init__(self, network: "Network") -> None:
        self.network = network
        self.takes = inspect.signature(network.module.forward).parameters
        # Past this length LongRoPE turns all positions by other angles, and the cached keys are stale.
        rope = getattr(network.config, "rope_parameters", None) or {}
        self.stale_after = rope.get("original_max_position_embeddings") if rope.get("rope_type") == "longrope" else None
        self.caches, self.numbers = "cache" in self.takes, "position_ids" in self.takes
        if self.caches and not self._agrees(_reordered):
            self.numbers = False  # RoBERTa's kin number positions in their own way
            self.caches = self._agrees(_reordered)

    def begin(self) -> "Decoding":
        return Decoding(self)

    @cached_property
    def pads(self) -> bool:
        """Whether sequences of different lengths can go side by side."""
        return self.caches and not self.stale_after and self._agrees(_padded)

    @cached_property
    def rewinds(self) -> bool:
        """Whether tokens can be read ahead, and then taken back."""
        return self.caches and not self.stale_after and self._agrees(_rewound)

    @torch.inference_mode()
    def _agrees(self, trial: "Callable[[Decoding, list[int]], tuple[list[list[int]], Tensor]]") -> bool:
        network = self.network
        with suppress(Exception):  # what an architecture cannot do fails in its own way
            sequences, found = trial(self.begin(), [network.rows * fifth // 5 for fifth in (1, 2, 3, 4)])
            expected = network.logits(torch.cat(network.hidden(sequences, [len(ids) - 1 for ids in sequences])))
            found, expected = found.nan_to_num(neginf=0), expected.nan_to_num(neginf=0)
            return bool((found - expected).norm() <= 3 * rounding(network.dtype) * expected.norm())
        return False


class Decoding:
    """Some sequences as they grow."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._network = decoder, decoder.network
        self.cache: Any = None
        self._known = 0  # columns in the cache
        self._padding: list[int] = []  # columns before each sequence

    @torch.inference_mode()
    def advance(self, sequences: list[list[int]], last: int = 1) -> Tensor:
        """[batch * last, vocabulary]: the logits after each sequence's `last` tokens, which are its only new ones."""
        decoder, network = self._decoder, self._network
        options: dict[str, Any] = {"logits_to_keep": last} if "logits_to_keep" in decoder.takes else {}
        if not decoder.caches:
            return network.checked(network.run(sequences, **options).logits[:, -last:].flatten(0, 1))

        if self.cache is None or len(sequences[0]) - 1 == decoder.stale_after:
            longest = max(map(len, sequences))
            self.cache, self._known, self._padding = None, 0, [longest - len(ids) for ids in sequences]
        width = self._padding[0] + len(sequences[0])
        if (excess := self._known - (width - last)) > 0:
            self.cache.crop(-excess)
            self._known -= excess
        new = width - self._known
        ids = network.tensor([ids[:1] * (new - len(ids)) + ids[-new:] for ids in sequences])
        positions = (torch.arange(width) - torch.tensor(self._padding)[:, None]).to(ids)  # below 0 in the padding
        if decoder.numbers:
            options["position_ids"] = positions[:, -new:].clamp(min=0)
        if any(self._padding):
            options["attention_mask"] = (positions >= 0).long()
        output = network.module(input_ids=ids, cache=self.cache, use_cache=True, **options)
        self.cache, self._known = output.cache, width
        return network.checked(output.logits[:, -last:].flatten(0, 1))

    @torch.inference_mode()
    def keep_rows(self, rows: list[int]) -> None:
        """Repeat or drop sequences."""
        if self.cache is not None:
            self.cache.reorder_cache(torch.tensor(rows, device=self._network.device))
            self._padding = [self._padding[row] for row in rows]


# Trials on four tokens. Each returns some sequences, and the logits that it got after them.


def _reordered(decoding: Decoding, tokens: list[int]) -> tuple[list[list[int]], Tensor]:
    a, b, c, d = tokens
    decoding.advance([[a, b], [c, d]])
    decoding.keep_rows([1, 0, 1])
    sequences = [[c, d, a], [a, b, c], [c, d, b]]
    return sequences, decoding.advance(sequences)


def _padded(decoding: Decoding, tokens: list[int]) -> tuple[list[list[int]], Tensor]:
    a, b, c, d = tokens
    decoding.advance([[a, b, c, d, b], [c, d]])
    sequences = [[a, b, c, d, b, a], [c, d, b]]
    return sequences, decoding.advance(sequences)


def _rewound(decoding: Decoding, tokens: list[int]) -> tuple[list[list[int]], Tensor]:
    a, b, c, d = tokens
    decoding.advance([[a, b, c]])
    if any(type(layer) is not DynamicLayer for layer in decoding.cache.layers):
        raise NotImplementedError("a sliding window or a recurrent state forgets what came before")
    return [[a, d], [a, d, b]], decoding.advance([[a, d, b]], last=2)
