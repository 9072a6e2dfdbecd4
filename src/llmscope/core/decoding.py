"""Next-token logits step after step, with a key/value cache where that gives the model's own numbers."""

import inspect
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from llmscope.core.anatomy import rounding

if TYPE_CHECKING:
    from llmscope.core.network import Network


class Decoder:
    """Architectures differ in what their caches need, so each way is tried against a pass with none."""

    def __init__(self, network: "Network") -> None:
        self._network = network
        takes = inspect.signature(network.module.forward).parameters
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in takes else {}
        # Past this length LongRoPE turns all positions by other angles, and the cached keys are stale.
        rope = getattr(network.config, "rope_parameters", None) or {}
        self._short = rope.get("original_max_position_embeddings") if rope.get("rope_type") == "longrope" else None
        self._cached, self._numbered = "cache" in takes, "position_ids" in takes
        if self._cached and not self._cache_agrees():
            self._numbered = False  # RoBERTa's kin number positions in their own way
            self._cached = self._cache_agrees()

    @torch.inference_mode()
    def advance(self, sequences: list[list[int]], cache: Any) -> tuple[Tensor, Any]:
        """The next token's logits, [batch, vocabulary], for sequences of one length, and the new cache."""
        network, length = self._network, len(sequences[0])
        if not self._cached:
            return network.checked(network.run(sequences, **self._options).logits[:, -1]), None
        cache = None if length - 1 == self._short else cache
        known = 0 if cache is None else length - 1
        ids = network.tensor([ids[known:] for ids in sequences])
        positions = {"position_ids": torch.arange(known, length).to(ids).expand_as(ids)} if self._numbered else {}
        output = network.module(input_ids=ids, cache=cache, use_cache=True, **positions, **self._options)
        return network.checked(output.logits[:, -1]), output.cache

    @torch.inference_mode()
    def keep_rows(self, cache: Any, rows: list[int]) -> None:
        """Repeat or drop sequences in a cache."""
        if cache is not None:
            cache.reorder_cache(torch.tensor(rows, device=self._network.device))

    @torch.inference_mode()
    def _cache_agrees(self) -> bool:
        network = self._network
        a, b, c, d = (network.rows * fifth // 5 for fifth in (1, 2, 3, 4))
        whole = [[c, d, a], [a, b, c], [c, d, b]]
        expected = network.checked(network.run(whole, **self._options).logits[:, -1]).nan_to_num(neginf=0)
        with suppress(Exception):  # a cache that cannot be reordered fails in its own way
            _, cache = self.advance([[a, b], [c, d]], None)
            self.keep_rows(cache, [1, 0, 1])
            found = self.advance(whole, cache)[0].nan_to_num(neginf=0)
            return bool((found - expected).norm() <= rounding(network.dtype) * expected.norm())
        return False
