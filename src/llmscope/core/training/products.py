"""Faster matrix products for stock layers that are being trained: on the CPU, oneDNN's.

`kernels` packs weights that never change, and its operator's own gradients are wrong. But the gradients
of a product are just two more products.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import FastGELUActivation, NewGELUActivation
from transformers.pytorch_utils import Conv1D

from llmscope.core import kernels
from llmscope.core.kernels import times_transposed


class Product(torch.autograd.Function):
    """x [n, in] times weight [out, in] transposed, plus bias [out]."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return times_transposed(x, weight, bias)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, weight = context.saved_tensors
        slope = slope.contiguous()  # [n, out]
        # The left operand is copied to make it contiguous, so that is the smaller one.
        narrowing = slope.shape[1] < x.shape[1]
        of_weight = times_transposed(slope.T, x.T) if narrowing else times_transposed(x.T, slope.T).T
        return times_transposed(slope, weight.T), of_weight, slope.sum(0) if context.needs_input_grad[2] else None


def _linear(layer: nn.Linear | Conv1D, mixed: bool, onednn: bool, x: Tensor) -> Tensor:
    weight, bias = layer.weight.T if isinstance(layer, Conv1D) else layer.weight, layer.bias
    if mixed and torch.is_grad_enabled():
        # Not autocast: that would take attention along, whose backward pass is far slower in bfloat16 on a CPU.
        return nn.functional.linear(x.bfloat16(), weight.bfloat16(), bias if bias is None else bias.bfloat16()).float()
    if not (onednn and x.numel()):  # the operator aborts on an empty input (an idle expert)
        return nn.functional.linear(x, weight, bias)
    rows = x.reshape(-1, x.shape[-1]).contiguous()
    product: Tensor = Product.apply(rows, weight, bias)  # type: ignore[no-untyped-call]
    return product.view(*x.shape[:-1], -1)


def quicken(module: Any, mixed: bool) -> None:
    """Change how the layers compute, and nothing that is saved. `mixed`: in bfloat16 while gradients are on."""
    onednn = module.device.type == "cpu" and kernels.available()
    for layer in module.modules():
        if type(layer) in (nn.Linear, Conv1D):
            layer.forward = partial(_linear, layer, mixed, onednn)
        elif type(layer) in (NewGELUActivation, FastGELUActivation):
            layer.forward = partial(nn.functional.gelu, approximate="tanh")  # the same function, in one pass
