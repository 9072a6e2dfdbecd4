"""A loaded causal language model, in two halves: the body that makes hidden states, and the head."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from llmscope.core.body import Body, Enough
from llmscope.core.decoding import Decoder
from llmscope.core.kernels import FastLinear
from llmscope.errors import Error


class Network(Body):
    causal = True

    def __init__(self, module: Any, name: str, note: str | None = None) -> None:
        super().__init__(module, name, note)
        self.head: nn.Module = module.get_output_embeddings()
        ends = module.generation_config.eos_token_id
        self.stop_ids: set[int] = set(ends if isinstance(ends, list) else [] if ends is None else [ends])

    @torch.inference_mode()
    def hidden(self, sequences: list[list[int]], firsts: list[int]) -> list[Tensor]:
        """What the head would be given at each sequence's positions from its first on: [position, d_model]."""
        seen: list[Tensor] = []

        def take(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            seen.append(inputs[0])
            raise Enough

        with self.head.register_forward_pre_hook(take), suppress(Enough):
            self.run(sequences)
        if not seen:
            raise Error(f"{self.name} makes its logits in a way that llmscope cannot follow.")
        spans = zip(seen[0], firsts, sequences, strict=True)
        return [states[first : len(ids)].clone() for states, first, ids in spans]

    @torch.inference_mode()
    def logits(self, hidden: Tensor) -> Tensor:
        """[n, d_model] -> [n, vocabulary], exactly as the model finishes them."""
        if self._head_is_last:
            return self.checked(self.head(hidden))
        # Some scale or soft-cap afterwards. Run one token, and hand the head these states in place of its own.
        with self.head.register_forward_pre_hook(lambda _, inputs: (hidden[None],)):
            return self.checked(self._one_token()[0])

    def logit_slices(self, hidden: Tensor) -> Iterator[Tensor]:
        """The same in slices of the vocabulary, so that the whole never has to exist."""
        if self._head_is_last and isinstance(self.head, FastLinear):
            return self.head.slices(hidden)
        return iter([self.logits(hidden)])

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(self)

    def is_causal(self) -> bool:
        """BERT loads as a language model too, but lets a token see the ones after it."""
        a, b, c, d = (self.rows * fifth // 5 for fifth in (1, 2, 3, 4))
        one, other = (states[:2].float() for states in self.hidden([[a, b, c], [a, b, d]], [0, 0]))
        noise = 1e-4 if self.dtype in ("float32", "float64") else 3e-2
        return bool((one - other).norm() <= noise * one.norm())

    @cached_property
    def _head_is_last(self) -> bool:
        """Whether the model returns its head's output untouched, however large."""
        ramps: list[Tensor] = []

        def plant(_: nn.Module, inputs: Any, output: Tensor) -> Tensor:
            ramps.append(torch.linspace(-300, 300, output.numel()).to(output).view_as(output))
            return ramps[0].clone()

        with torch.inference_mode(), self.head.register_forward_hook(plant):
            logits = self._one_token()
        return torch.equal(logits.float(), ramps[0].float())

    def _one_token(self) -> Tensor:
        logits: Tensor = self.run([[self.rows // 2]]).logits
        return logits
