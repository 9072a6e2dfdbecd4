"""A loaded causal language model, in two halves: the body that makes hidden states, and the head.

Every method is one step. It leaves no hook, mode or attention implementation behind.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from llmscope.core import anatomy
from llmscope.core.files import context_length
from llmscope.core.kernels import FastLinear
from llmscope.errors import BadInput, Error


class Enough(Exception):
    """Raised by a hook to end a forward pass that has given what was wanted."""


class Network:
    def __init__(self, module: Any, name: str, note: str | None = None) -> None:
        self.module, self.name, self.note = module, name, note
        self.device: torch.device = module.device
        self.dtype = str(module.dtype).removeprefix("torch.")
        self.config = module.config.get_text_config()
        self.context = context_length(self.config.to_dict())
        self.head: nn.Module = module.get_output_embeddings()
        self.rows: int = module.get_input_embeddings().weight.shape[0]
        # Tokens per forward pass: enough to fill the cores, few enough to stay in their caches.
        self.batch_tokens = 512 if self.device.type == "cpu" else 8_192
        self._takes = inspect.signature(module.forward).parameters

        ends = module.generation_config.eos_token_id
        self.stop_ids: set[int] = set(ends if isinstance(ends, list) else [] if ends is None else [ends])

    def require_rows(self, ids: list[int]) -> None:
        if ids and max(ids) >= self.rows:
            raise BadInput(f"the token with id {max(ids)} is not among the {self.rows:,} that the model knows.")

    def tensor(self, sequences: list[list[int]]) -> Tensor:
        """[batch, position], padded on the right, where a causal model never looks back from."""
        width = max(map(len, sequences))
        return torch.tensor([ids + ids[-1:] * (width - len(ids)) for ids in sequences], device=self.device)

    @torch.inference_mode()
    def hidden(self, sequences: list[list[int]], firsts: list[int]) -> list[Tensor]:
        """What the head would be given at each sequence's positions from its first on: [position, d_model]."""
        seen: list[Tensor] = []

        def take(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            seen.append(inputs[0])
            raise Enough

        with self.head.register_forward_pre_hook(take), suppress(Enough):
            self.module(input_ids=self.tensor(sequences), use_cache=False)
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

    @torch.inference_mode()
    def advance(self, sequences: list[list[int]], cache: Any) -> tuple[Tensor, Any]:
        """The next token's logits, [batch, vocabulary], for sequences of one length, and the new cache."""
        options: dict[str, Any] = {"logits_to_keep": 1} if "logits_to_keep" in self._takes else {}
        if "cache" in self._takes:
            new = sequences if cache is None else [ids[-1:] for ids in sequences]
            output = self.module(input_ids=self.tensor(new), cache=cache, use_cache=True, **options)
        else:
            output = self.module(input_ids=self.tensor(sequences), **options)
        cache = getattr(output, "cache", None)
        return self.checked(output.logits[:, -1]), cache if hasattr(cache, "reorder_cache") else None

    @torch.inference_mode()
    def keep_rows(self, cache: Any, rows: list[int]) -> None:
        """Repeat or drop sequences in a cache."""
        if cache is not None:
            cache.reorder_cache(torch.tensor(rows, device=self.device))

    @torch.inference_mode()
    def attend(self, ids: list[int], see: Callable[[int, Tensor], None], last: int | None = None) -> None:
        """Show `see` each layer's attention, [head, query, key], up to layer `last`. None is kept."""
        seen: set[int] = set()

        def watch(layer: int) -> Callable[[nn.Module, Any, Any], Any]:
            def hook(_: nn.Module, inputs: Any, output: Any) -> Any:
                for at, item in enumerate(output if isinstance(output, tuple) else ()):
                    if at and isinstance(item, Tensor) and item.shape[2:] == (len(ids), len(ids)):
                        if layer not in seen:
                            seen.add(layer)
                            see(layer, self.checked(item[0]))
                        if layer in (last, len(self.blocks) - 1):
                            raise Enough
                        return (*output[:at], None, *output[at + 1 :])
                return None

            return hook

        with ExitStack() as stack, suppress(Enough):
            stack.enter_context(self._eager_attention())
            for layer, block in enumerate(self.blocks):
                for module in anatomy.attention_modules(block):
                    stack.enter_context(module.register_forward_hook(watch(layer), prepend=True))
            self.module(input_ids=self.tensor([ids]), use_cache=False, output_attentions=True)

    @cached_property
    def blocks(self) -> list[nn.Module]:
        return anatomy.blocks(self.module, self.name)

    def is_causal(self) -> bool:
        """BERT loads as a language model too, but lets a token see the ones after it."""
        a, b, c, d = (self.rows * fifth // 5 for fifth in (1, 2, 3, 4))
        one, other = (states[:2].float() for states in self.hidden([[a, b, c], [a, b, d]], [0, 0]))
        noise = 1e-4 if self.dtype in ("float32", "float64") else 3e-2
        return bool((one - other).norm() <= noise * one.norm())

    def checked(self, values: Tensor) -> Tensor:
        """In float32 at least, and never NaN. A logit of minus infinity is a model's way to ban a token."""
        values = values if values.dtype == torch.float64 else values.float()
        if not values.max() < torch.inf:
            advice = "Try --dtype float32." if "16" in self.dtype else "Its weights are damaged."
            raise Error(f"{self.name} gives NaN or infinity. {advice}")
        return values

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
        logits: Tensor = self.module(input_ids=self.tensor([[self.rows // 2]]), use_cache=False).logits
        return logits

    @contextmanager
    def _eager_attention(self) -> Iterator[None]:
        """Only the eager implementation ever has the weights in hand."""
        usual = self.config._attn_implementation
        self.config._attn_implementation = "eager"
        try:
            yield
        finally:
            self.config._attn_implementation = usual
