"""Faster float32 layers on the CPU, giving the same numbers.

torch sends linear layers to MKL. oneDNN, which ships inside torch, is two to four times faster on
them, most of all with weights packed in its own layout. The packed weights replace the plain ones.
"""

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import repeat
from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers.activations import FastGELUActivation, NewGELUActivation
from transformers.pytorch_utils import Conv1D

VOCABULARY_SLICE = 4_096  # rows of the head; the logits of one slice stay in the processor's cache
FEWEST_ROWS = 5  # oneDNN's kernel for a single row fetches the weights a fifth more slowly than the one for five


def times_transposed(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return cast(Tensor, torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], ""))


def _packed(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, None)
    return packed


def _transposed(matrix: Tensor) -> Tensor:
    return matrix.T[None].contiguous()[0]  # with only two axes, torch would copy on one core


@cache
def available() -> bool:
    """The two operators are private to torch, and not in every build."""
    x, weight = torch.ones(2, 3), torch.arange(12.0).view(4, 3)
    try:
        return torch.equal(times_transposed(x, _packed(weight)), x @ weight.T)
    except (AttributeError, RuntimeError, NotImplementedError):
        return False


class FastLinear(nn.Module):
    """A linear layer whose output can also be had a slice of `rows` at a time."""

    def __init__(self, weight: Tensor, bias: Tensor | None, rows: int | None = None, pack: bool = True) -> None:
        super().__init__()
        self.out_features, self.in_features = weight.shape
        self.bias = None if bias is None else bias.detach().clone()
        self._rows = rows or self.out_features
        self._shared = None if pack else weight
        self._packed = self._pack(weight) if pack else []
        self._biases = repeat(None) if self.bias is None else self.bias.split(self._rows)

    def _pack(self, weight: Tensor) -> list[Tensor]:
        return [_packed(part) for part in weight.detach().split(self._rows)]

    def settle(self) -> None:
        """Take up any change that the model has made to `weight`."""
        if self._packed and "weight" in vars(self):
            self._packed = self._pack(self.weight)

    def plain_weight(self) -> Tensor:  # [out, in]
        parts = [part.to_dense() for part in self._packed] if self._shared is None else [self._shared]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    @cached_property
    def weight(self) -> Tensor:
        """For the few architectures that reach into a layer. It is a second copy."""
        with torch.inference_mode(False):  # it outlives this step, and a later one may take gradients
            return self.plain_weight()

    def weight_row(self, index: int) -> Tensor:  # [in]
        """One output's weights, without unpacking the rest."""
        part, row = divmod(index, self._rows)
        return self._packed[part].to_dense()[row] if self._shared is None else self._shared[index]

    def slices(self, x: Tensor) -> Iterator[Tensor]:
        x = x.contiguous()
        weights = self._packed if self._shared is None else self._shared.split(self._rows)
        return (times_transposed(x, weight, bias) for weight, bias in zip(weights, self._biases, strict=False))

    def forward(self, x: Tensor) -> Tensor:
        # The private operator aborts on an empty input (an idle expert), and its own gradients are wrong.
        if not x.numel() or x.ndim < 2:
            return nn.functional.linear(x, self.plain_weight(), self.bias)
        if x.requires_grad:
            return cast(Tensor, _InputGradient.apply(x, self))  # type: ignore[no-untyped-call]
        if self._packed and x.numel() == self.in_features:
            return self._whole(x.expand(*x.shape[:-2], FEWEST_ROWS, -1))[..., :1, :]
        return self._whole(x)

    def _whole(self, x: Tensor) -> Tensor:
        if len(self._packed) == 1:
            return times_transposed(x.contiguous(), self._packed[0], self.bias)
        return torch.cat(list(self.slices(x)), dim=-1)


class _InputGradient(torch.autograd.Function):
    """A `FastLinear`'s gradient with respect to its input. One layer's weights are unpacked at a time."""

    @staticmethod
    def forward(context: Any, x: Tensor, layer: FastLinear) -> Tensor:
        context.layer = layer
        return layer.forward(x.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return times_transposed(gradient.contiguous(), context.layer.plain_weight().T), None


def tune(model: Any) -> None:
    """Swap the faster layers into a transformers model."""
    if not available():
        return
    head, table = model.get_output_embeddings(), model.get_input_embeddings().weight
    # A tied head needs its plain weights too, as embeddings; a second copy must stay small beside the model.
    can_copy = table.nbytes <= 0.3 * 4 * model.num_parameters() + 100e6
    for parent in [module for module in model.modules() if next(module.children(), None) is not None]:
        for name, child in parent.named_children():
            if type(child) is nn.Linear and child is head:
                pack = can_copy or child.weight is not table
                setattr(parent, name, FastLinear(child.weight, child.bias, VOCABULARY_SLICE, pack))
            elif type(child) is nn.Linear:
                setattr(parent, name, FastLinear(child.weight, child.bias))
            elif type(child) is Conv1D:
                setattr(parent, name, FastLinear(_transposed(child.weight), child.bias))
            elif type(child) in (NewGELUActivation, FastGELUActivation):
                setattr(parent, name, nn.GELU("tanh"))  # the same function, in one pass


def settle(model: nn.Module) -> None:
    """After the first forward pass, in which a model may rescale its own weights, as RWKV does."""
    for module in model.modules():
        if isinstance(module, FastLinear):
            module.settle()
