"""Where a network keeps its parts, found by structure and not by a list of architectures."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import combinations
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from llmscope.core.kernels import FastLinear
from llmscope.errors import Error

LINEAR = (nn.Linear, Conv1D, FastLinear)


class Part(NamedTuple):
    """One of the things in a block that write into the residual stream."""

    kind: Literal["attention", "mlp", "mixer"]  # a mixer stands in attention's place, as in a state-space model
    writer: nn.Module  # its output is what is written
    scale: float | None  # what that is multiplied by; None if the block does more than add up its parts
    projection: nn.Module | None  # the linear layer that reads the heads or neurons: the writer, or just before it
    heads: int  # 0 unless the projection reads heads


class Layout(NamedTuple):
    parts: list[list[Part]]  # by layer; empty for a block that could not be taken apart
    tail: list[nn.Module]  # what the stream goes through between the last block and the head
    extras: list[int | None]  # how many things each block returns after the stream; None if that comes bare


class Call(NamedTuple):
    """What a module did in a trial run. A tensor is [token, width], or None if it has no row per token."""

    module: nn.Module
    given: Tensor | None
    made: Tensor | None
    extras: int | None


def blocks(model: Any, name: str) -> list[nn.Module]:
    """The outermost list of modules, in the text decoder, that is as long as the model is deep."""
    config = model.config.get_text_config()
    depth = getattr(config, "decoder_layers", None) or config.num_hidden_layers
    for root in (model.get_decoder(), model):
        lists = [
            (path.count("."), list(module))
            for path, module in root.named_modules()
            if isinstance(module, nn.ModuleList) and len(module) == depth
        ]
        if lists:
            return min(lists, key=lambda found: found[0])[1]
    raise Error(f"{name} is not a plain stack of blocks, so llmscope cannot look inside it.")


def attention_modules(block: nn.Module) -> list[nn.Module]:
    """A block's attention, with any wrappers around it. There is none in a state-space block."""
    return [module for module in block.modules() if "attention" in type(module).__name__.lower()]


def has_experts(block: nn.Module) -> bool:
    names = (type(module).__name__.lower() for module in block.modules())
    return any(word in name for name in names for word in ("experts", "router"))


def first_of(values: Any) -> Any:
    """Modules pass their states first, alone or ahead of other things."""
    return next(iter(values), None) if isinstance(values, tuple | list) else values


def rounding(dtype: str) -> float:
    """The relative difference up to which two routes to one number count as agreeing."""
    return 3e-2 if "16" in dtype else 1e-4


def layout(model: Any, name: str, run: Callable[[], object], shape: tuple[int, int]) -> Layout:
    """Watch every module while `run` takes tokens of this [batch, position] shape as far as the head."""
    stack, calls = blocks(model, name), _trace(model, run, shape)
    ends = [at for at, call in enumerate(calls) if call.module in stack]
    if [calls[end].module for end in ends] != stack or any(calls[end].made is None for end in ends):
        raise Error(f"{name} has no single residual stream that llmscope can read.")
    if any(call.made is not None and call.made.isnan().any() for call in calls):
        raise Error(f"{name} gives NaN. Its weights are damaged, or it needs --dtype float32.")
    config, noise = model.config.get_text_config(), rounding(str(model.dtype))
    parts = []
    for start, end in zip([0, *ends], ends, strict=False):
        members = set(calls[end].module.modules())
        inside = [call for call in calls[start:end] if call.module in members]
        parts.append(_parts(calls[end], inside, config, noise))
    tail = [call.module for call in calls[ends[-1] + 1 :] if _is_leaf(call.module) and not _same(call.given, call.made)]
    return Layout(parts, tail, [calls[end].extras for end in ends])


def _trace(model: Any, run: Callable[[], object], shape: tuple[int, int]) -> list[Call]:
    """The calls in the order in which they end, so a module comes after those inside it."""
    calls = []

    def by_token(value: Any) -> Tensor | None:
        if isinstance(value, Tensor) and value.shape[:-1] in (shape, (shape[0] * shape[1],)):
            return value.flatten(0, -2).to("cpu", copy=True).double()
        return None

    def watch(module: nn.Module, arguments: Any, options: Any, output: Any) -> None:
        given = first_of([*arguments, options.get("hidden_states")])
        extras = len(output) - 1 if isinstance(output, tuple | list) else None
        calls.append(Call(module, by_token(given), by_token(first_of(output)), extras))

    with ExitStack() as stack:
        for module in model.modules():
            stack.enter_context(module.register_forward_hook(watch, with_kwargs=True))
        run()
    return calls


def _parts(block: Call, inside: list[Call], config: Any, noise: float) -> list[Part]:
    if block.given is None or block.made is None or block.given.shape != block.made.shape:
        return []
    counts = Counter(call.module for call in inside)
    outputs: list[Call] = []  # of the stream's shape, each under the innermost module that gives it
    for call in inside:
        fits = counts[call.module] == 1 and call.made is not None and call.made.shape == block.made.shape
        if fits and not any(_same(call.made, other.made) for other in outputs):
            outputs.append(call)
    attention = [module for module in attention_modules(block.module) if module in counts]
    attending = {module for outer in attention for module in outer.modules()}
    writers = _summands(block.given, block.made, outputs, noise) or _unsummed(block, outputs, attending)

    sources = [_projection(writer, outputs) or writer for writer, _ in writers]
    attends = [source.module in attending for source in sources]
    if sum(attends) != bool(attention):
        return []
    parts = []
    for nth, ((writer, scale), source) in enumerate(zip(writers, sources, strict=True)):
        width = source.given.shape[1] if isinstance(source.module, LINEAR) and source.given is not None else 0
        projection = source.module if width else None
        if attends[nth]:
            heads = _head_count(attention, config)
            heads = heads if heads and width and not width % heads else 0
            parts.append(Part("attention", writer.module, scale, projection, heads))
        else:
            parts.append(Part("mlp" if nth or any(attends) else "mixer", writer.module, scale, projection, 0))
    return parts


def _summands(before: Tensor, after: Tensor, outputs: list[Call], noise: float) -> Sequence[tuple[Call, float | None]]:
    """The one or two outputs that add up to the block's change of the stream, each with its multiplier."""
    size = torch.maximum(before.norm(dim=1), after.norm(dim=1))[:, None] + 1e-30  # every token counts the same
    change = ((after - before) / size).flatten()
    flat = [(call, (call.made / size).flatten()) for call in outputs if call.made is not None]

    def fit(chosen: Sequence[tuple[Call, Tensor]]) -> tuple[float, list[tuple[Call, float]]]:
        columns = torch.stack([values for _, values in chosen], dim=1)
        scales = torch.linalg.pinv(columns.T @ columns) @ (columns.T @ change)  # least squares
        error = float((columns @ scales - change).norm()) / len(size) ** 0.5
        exact = [1.0 if abs(scale - 1) < noise else scale for scale in scales.tolist()]
        return error, [(call, scale) for (call, _), scale in zip(chosen, exact, strict=True)]

    one, two = (min(map(fit, combinations(flat, n)), key=lambda found: found[0], default=(1.0, [])) for n in (1, 2))
    error, summands = two if two[0] < one[0] / 2 else one
    return summands if error <= noise else []


def _unsummed(block: Call, outputs: list[Call], attending: set[nn.Module]) -> Sequence[tuple[Call, float | None]]:
    """Attention's and the MLP's last linear layers, in a block that also normalises (GPT-1) or scales (Gemma 4)."""
    linear = [call for call in outputs if isinstance(call.module, LINEAR)]
    attended = [call for call in linear if call.module in attending]
    mlps = [module for module in block.module.modules() if type(module).__name__.endswith("MLP")]
    if len(mlps) == 1:
        fed = [call for call in linear if call.module in set(mlps[0].modules())]
    else:
        ends_in_norm = outputs and _is_leaf(outputs[-1].module) and _same(outputs[-1].made, block.made)
        fed = [call for call in linear[-1:] if ends_in_norm and not mlps and call.module not in attending]
    return [(attended[-1], None), (fed[-1], None)] if attended and fed else []


def _projection(writer: Call, outputs: list[Call]) -> Call | None:
    """The linear layer whose output the writer normalises, as in Gemma-2."""
    if isinstance(writer.module, LINEAR) or not _is_leaf(writer.module):
        return None
    return next((call for call in outputs if isinstance(call.module, LINEAR) and _same(call.made, writer.given)), None)


def _head_count(attention: list[nn.Module], config: Any) -> int:
    """A layer's own count comes first, since it can differ from layer to layer."""
    for owner in (*attention, config):
        for name in ("num_heads", "num_attention_heads"):
            if isinstance(count := getattr(owner, name, None), int):
                return count
    return 0


def _is_leaf(module: nn.Module) -> bool:
    return next(module.children(), None) is None


def _same(one: Tensor | None, other: Tensor | None) -> bool:
    return one is not None and other is not None and torch.equal(one, other)
