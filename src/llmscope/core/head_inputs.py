"""What a layer's heads are given: queries, keys and values, caught on their way into the attention function."""

from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from llmscope.core.body import Body, Enough
from llmscope.errors import Error

CATCHER = "llmscope_catcher"


class HeadInputs(NamedTuple):
    queries: Tensor  # [head, position, d_head], after RoPE, like the keys
    keys: Tensor  # [key/value head, position, d_head]
    values: Tensor
    mask: Tensor | None  # [head or 1, query, key], to be added to the scores
    scale: float
    softcap: float | None


class Caught(Exception):
    """Ends the forward pass, and carries the `HeadInputs` out of it."""


def _catch(_: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any) -> NoReturn:
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    mask = None if attention_mask is None else attention_mask[0]
    raise Caught(HeadInputs(query[0], key[0], value[0], mask, float(scale), options.get("softcap")))


AttentionInterface.register(CATCHER, _catch)


@torch.inference_mode()
def head_inputs(body: Body, ids: list[int], layer: int) -> HeadInputs:
    """The mask is made, and the layers below run, as they are for `Body.attend`."""

    def switch(*_: Any) -> None:
        body.config._attn_implementation = CATCHER

    def stop(*_: Any) -> None:
        raise Enough

    block = body.blocks[layer]
    with body.eager_attention(), block.register_forward_pre_hook(switch), block.register_forward_hook(stop):
        try:
            with suppress(Enough):
                body.run([ids])
        except Caught as caught:
            inputs: HeadInputs = caught.args[0]
            return inputs
    raise Error(
        f"{body.name} computes attention in code of its own, which does not hand over its queries and keys. "
        "Leave out --explain to see the weights."
    )
