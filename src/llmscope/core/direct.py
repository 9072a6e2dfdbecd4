"""Direct attribution: the residual stream is a sum, so a logit is the sum of what each part wrote into it.

A norm is linear once its divisor is held at the value that it had in this run, and so is a soft-cap.
"""

import torch
from torch import Tensor, nn

from llmscope.core.anatomy import LINEAR, Part
from llmscope.core.metric import Metric
from llmscope.core.stream import Recording, Stream
from llmscope.errors import Error
from llmscope.schema.attribute import Effect

# Below, `terms` is [term, width] in float64: vectors that add up to one of the model's. The last is the biases'.


@torch.inference_mode()
def direct(stream: Stream, ids: list[int], run: Recording, metric: Metric) -> list[Effect]:
    """`run` is from `record_writes`."""
    position = len(ids) - 1
    effects = [Effect("embedding", position=position)]
    written = [_exact(run.given[stream.blocks[0]])]
    biases = torch.zeros_like(written[0])
    for layer, parts in enumerate(stream.parts):
        for part in parts:
            assert part.scale is not None
            if part.heads:
                terms = part.scale * _by_head(stream, part, run)
                effects += [Effect("head", layer, head, position) for head in range(part.heads)]
                written.append(terms[:-1])
                biases += terms[-1]
            else:
                effects.append(Effect(part.kind, layer, position=position))
                written.append(part.scale * _exact(run.made[part.writer]))
    effects.append(Effect("bias", position=position))

    terms = torch.cat([*written, biases])
    for module in stream.tail:
        terms = _through(stream, module, terms, run)
    terms = _matched(stream, terms, _exact(run.hidden))
    shares = terms @ _exact(metric.weights).T  # [term, token]
    shares[-1] += _exact(metric.biases)
    # Whatever scales or soft-caps a logit after the head does the same to each share of it.
    finishing = metric.finishing(shares.sum(0), run.made[stream.blocks[-1]])
    values = shares @ (finishing * metric.signs)
    metric.require(float(values.sum()), "as the sum of its parts")
    for effect, value in zip(effects, values.tolist(), strict=True):
        effect.effect = value
    return effects


def record_writes(stream: Stream, ids: list[int]) -> Recording:
    parts = stream.require_parts()
    if any(part.scale is None for part in parts):
        raise Error(
            f"the blocks of {stream.name} do more than add attention and an MLP to the residual stream, so a "
            "logit is no sum of those. Use --method ablate."
        )
    split = [module for part in parts if part.heads and part.projection for module in (part.projection, part.writer)]
    steps = [*split, *stream.tail]
    return stream.record(ids, len(ids) - 1, [stream.blocks[0], *steps], [*steps, *(part.writer for part in parts)])


def _by_head(stream: Stream, part: Part, run: Recording) -> Tensor:
    """The projection reads the heads side by side, so each has its own slice of the weights."""
    assert part.projection
    outputs = _exact(run.given[part.projection]).view(part.heads, 1, -1)  # [head, 1, d_head]
    terms = torch.block_diag(*outputs)
    terms = torch.cat([terms, torch.zeros_like(terms[:1])])
    for module in dict.fromkeys((part.projection, part.writer)):
        terms = _through(stream, module, terms, run)
    return terms


def _through(stream: Stream, module: nn.Module, terms: Tensor, run: Recording) -> Tensor:
    """Terms of a linear layer's or a norm's input, as terms of its output."""
    given = run.given[module]
    terms = _matched(stream, terms, _exact(given))

    def apply(vectors: Tensor) -> Tensor:
        with stream.refusing("be taken apart"):
            return _exact(module(vectors.to(given)[None])[0])

    if isinstance(module, LINEAR):
        outputs = apply(torch.cat([terms, torch.zeros_like(terms[:1])]))
        terms, bias = outputs[:-1] - outputs[-1], outputs[-1]
    else:
        # norm(x) = gain * (x - mean) / divisor + bias. Three inputs tell the bias, the gain, and whether the
        # mean is taken off, however the class stores them. The divisor is what `_matched` finds.
        width = terms.shape[1]
        zigzag = 64 * (-1.0) ** torch.arange(width, dtype=torch.float64)
        bias, flat, uneven = apply(torch.stack([0 * zigzag, zigzag.abs(), zigzag]))
        if (flat - bias).norm() < (uneven - bias).norm() / 2:
            terms, zigzag = terms - terms.mean(1, keepdim=True), zigzag - zigzag.mean()
        terms = terms * (uneven - bias) / zigzag
    terms = _matched(stream, terms, _exact(run.made[module]), bias)
    terms[-1] += bias
    return terms


def _matched(stream: Stream, terms: Tensor, own: Tensor, bias: Tensor | float = 0.0) -> Tensor:
    """The terms times the one number that makes them, with `bias`, add up to the model's own vector."""
    total, own = terms.sum(0), own[0]
    if total.shape == own.shape:
        scale = (total @ (own - bias) / (total @ total)).nan_to_num(1.0)
        if stream.agree(scale * total + bias, own):
            return scale * terms
    raise Error(f"the logits of {stream.name} are no plain sum of what its parts wrote. Use --method ablate.")


def _exact(values: Tensor) -> Tensor:
    return values.to("cpu", copy=True).double()
