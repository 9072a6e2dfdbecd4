"""A loaded stack of blocks: an encoder, or the body of a language model.

Every method is one step. It leaves no hook, mode or attention implementation behind.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from llmscope.core import anatomy
from llmscope.core.files import context_length
from llmscope.errors import BadInput, Error


class Enough(Exception):
    """Raised by a hook to end a forward pass that has given what was wanted."""


class Body:
    causal = False

    def __init__(self, module: Any, name: str, note: str | None = None) -> None:
        self.module, self.name, self.note = module, name, note
        # Where a spread model has its parts. What is in memory or on disk is brought to the first GPU to run.
        places = dict.fromkeys(getattr(module, "hf_device_map", {}).values()) or [module.device]
        self.places = [f"cuda:{place}" if isinstance(place, int) else str(place) for place in places]
        self.device = torch.device(next((place for place in self.places if place not in ("cpu", "disk")), "cpu"))
        self.dtype = str(module.dtype).removeprefix("torch.")
        self.config = module.config.get_text_config()
        self.context = context_length(self.config.to_dict())
        self.rows: int = module.get_input_embeddings().weight.shape[0]
        # Tokens per forward pass: enough to fill the cores, few enough to stay in their caches.
        self.batch_tokens = 512 if self.device.type == "cpu" else 8_192

    def require_rows(self, ids: list[int]) -> None:
        if ids and max(ids) >= self.rows:
            raise BadInput(f"the token with id {max(ids)} is not among the {self.rows:,} that the model knows.")

    def tensor(self, sequences: list[list[int]]) -> Tensor:
        """[batch, position], padded on the right, where a causal model never looks back from."""
        width = max(map(len, sequences))
        return torch.tensor([ids + ids[-1:] * (width - len(ids)) for ids in sequences], device=self.device)

    def run(self, sequences: list[list[int]], **options: Any) -> Any:
        """One forward pass of transformers' model, with no cache."""
        ids = self.tensor(sequences)
        if self.causal:
            return self.module(input_ids=ids, use_cache=False, **options)
        lengths = torch.tensor(list(map(len, sequences)), device=self.device)
        mask = torch.arange(ids.shape[1], device=self.device) < lengths[:, None]
        return self.module(input_ids=ids, attention_mask=mask.long(), **options)

    @torch.inference_mode()
    def residuals(self, sequences: list[list[int]], layers: list[int]) -> list[Tensor]:
        """The residual stream after each of these blocks, in rising order: [batch, position, d_model]."""
        seen: list[Tensor] = []

        def take(_: nn.Module, inputs: Any, output: Any) -> None:
            seen.append(self.checked(output[0] if isinstance(output, tuple) else output).clone())
            if len(seen) == len(layers):
                raise Enough

        with ExitStack() as stack, suppress(Enough):
            for layer in layers:
                stack.enter_context(self.blocks[layer].register_forward_hook(take))
            self.run(sequences)
        shape = (len(sequences), max(map(len, sequences)))
        if len(seen) != len(layers) or any(state.shape[:-1] != shape for state in seen):
            raise Error(f"{self.name} has no single residual stream that llmscope can read.")
        return seen

    @torch.inference_mode()
    def attend(self, ids: list[int], see: Callable[[int, Tensor], None], last: int | None = None) -> None:
        """Show `see` each layer's attention, [head, query, key], up to layer `last`. None is kept."""
        seen: set[int] = set()

        def watch(layer: int) -> Callable[[nn.Module, Any, Any], Any]:
            def hook(_: nn.Module, inputs: Any, output: Any) -> Any:
                for at, item in enumerate(output if isinstance(output, tuple | list) else ()):
                    square = at and isinstance(item, Tensor) and item.shape[2:] == (len(ids), len(ids))
                    if square and not item.min() < 0:  # linear attention's state can have the same shape
                        if layer not in seen:
                            seen.add(layer)
                            see(layer, self.checked(item[0]))
                        if layer in (last, len(self.blocks) - 1):
                            raise Enough
                        return (*output[:at], None, *output[at + 1 :])
                return None

            return hook

        with ExitStack() as stack, suppress(Enough):
            stack.enter_context(self.eager_attention())
            for layer, block in enumerate(self.blocks):
                for module in anatomy.attention_modules(block):
                    stack.enter_context(module.register_forward_hook(watch(layer), prepend=True))
            self.run([ids], output_attentions=True)

    @cached_property
    def blocks(self) -> list[nn.Module]:
        return anatomy.blocks(self.module, self.name)

    def checked(self, values: Tensor) -> Tensor:
        """In float32 at least, and never NaN. A logit of minus infinity is a model's way to ban a token."""
        values = values.to(self.device, torch.float64 if values.dtype == torch.float64 else torch.float32)
        if not values.max() < torch.inf:
            advice = "Try --dtype float32." if "16" in self.dtype else "Its weights are damaged."
            raise Error(f"{self.name} gives NaN or infinity. {advice}")
        return values

    @contextmanager
    def eager_attention(self) -> Iterator[None]:
        """Only the eager implementation ever has the weights in hand."""
        usual = self.config._attn_implementation
        self.config._attn_implementation = "eager"
        try:
            yield
        finally:
            self.config._attn_implementation = usual
