"""Integrated gradients (Sundararajan, Taly and Yan, 2017) over the input tokens.

    effect of token i = (x_i - b) · ∫ ∂F/∂x_i at b + α (x - b), for α from 0 to 1

x_i is its embedding and b the baseline's. The effects add up to F(x) - F(b), and the same holds on any
stretch of the path. So each stretch checks its own quadrature, and the worst are halved until all is well.

b is a real token's embedding. Near zero, the usual choice, every norm divides by almost nothing, and a
model without position embeddings changes faster there than any quadrature can follow.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from llmscope.core.anatomy import has_experts
from llmscope.core.metric import Metric
from llmscope.core.stream import Stream
from llmscope.errors import BadInput, Error
from llmscope.schema.attribute import Effect
from llmscope.schema.results import Progress

TOLERANCE = 0.01  # of the whole change, or of the largest effect if that is more
MOST_STEPS = 1_024
NODES, WEIGHTS = map(torch.from_numpy, np.polynomial.legendre.leggauss(4))  # on -1 to 1
ROUGH = 0.05  # the doubt that is put up with once half the steps are spent
HALVED = 3  # stretches at most in one round
PESSIMISM = 4  # doubts overstate: they are added without their signs, and some are those of a coarser stretch


class Stretch(NamedTuple):
    start: float
    end: float
    effects: Tensor  # [position]
    error: float  # how far their sum is from the metric's change
    doubt: float  # how far off any one of them may be


class Integral(NamedTuple):
    effects: list[Effect]
    start: float  # the metric at the baseline
    doubt: float  # as a share of the whole change, or of the largest effect if that is more


class Path:
    """The straight line from the baseline to a prompt. Its first `lead` tokens, such as a start token, stay."""

    def __init__(self, stream: Stream, ids: list[int], lead: int, metric: Metric, baseline: int) -> None:
        self._stream, self._ids, self._metric = stream, ids, metric
        self._table = stream.network.module.get_input_embeddings()
        self._lead, self.values, self.steps = lead, dict[float, float](), 0
        self._baseline = self._table(stream.network.tensor([[baseline]]))  # the module may scale its rows

    def stretches(self, spans: list[tuple[float, float]]) -> Generator[Progress, None, list[Stretch]]:
        """Gauss-Legendre quadrature on each span."""
        new = sorted({end for span in spans for end in span} - set(self.values))
        alphas = torch.cat([start + (end - start) * (NODES + 1) / 2 for start, end in spans])
        rows = max(1, self._stream.network.batch_tokens // len(self._ids))
        for cut_batch in torch.tensor(new, dtype=torch.float64).split(rows) if new else ():
            with torch.inference_mode():
                self.values |= zip(cut_batch.tolist(), self._measure(cut_batch[:, None]).tolist(), strict=True)
        slopes = []
        for batch in alphas.split(rows):
            yield Progress(self.steps / (self.steps + 64))  # how many it will take is not known
            slopes.append(self._slopes(batch))
            self.steps += len(batch)
        stretches = []
        for (start, end), samples in zip(spans, torch.cat(slopes).split(len(NODES)), strict=True):
            effects = (end - start) / 2 * WEIGHTS @ samples
            error = float(effects.sum()) - (self.values[end] - self.values[start])
            stretches.append(Stretch(start, end, effects, error, abs(error)))
        return stretches

    def halves(self, wholes: list[Stretch]) -> Generator[Progress, None, list[Stretch]]:
        """Two tokens' errors can cancel in the sum, so each token's effect is also held against the whole's."""
        halves = yield from self.stretches(
            [span for a, b, *_ in wholes for span in ((a, (a + b) / 2), ((a + b) / 2, b))]
        )
        checked = []
        for whole, *pair in zip(wholes, halves[::2], halves[1::2], strict=True):
            moved = float((pair[0].effects + pair[1].effects - whole.effects).abs().max())
            checked += [half._replace(doubt=max(half.doubt, moved / 2)) for half in pair]
        return checked

    def _slopes(self, alphas: Tensor) -> Tensor:
        """[alpha, position]. Give each token its own α: then ∂F/∂α_i is (x_i - b) · ∂F/∂x_i."""
        with torch.inference_mode(False), torch.enable_grad(), self._stream.refusing("give gradients"):
            each = alphas[:, None].repeat(1, len(self._ids)).requires_grad_()
            [slopes] = torch.autograd.grad(self._measure(each).sum(), each)
        return self._stream.network.checked(slopes)

    def _measure(self, alphas: Tensor) -> Tensor:  # [row, position or 1] -> [row]
        def blend(_: object, ids: object, embeddings: Tensor) -> Tensor:
            blended = torch.lerp(self._baseline, embeddings, alphas.to(embeddings)[..., None])
            return torch.cat([embeddings[:, : self._lead], blended[:, self._lead :]], dim=1)

        with self._table.register_forward_hook(blend):
            return self._metric.measure(self._ids, len(alphas))


def integrated_gradients(
    stream: Stream, ids: list[int], lead: int, metric: Metric, baseline: int
) -> Generator[Progress, None, Integral]:
    if any(map(has_experts, stream.blocks)):
        raise Error(
            f"the output of {stream.name} jumps where tokens switch experts, so no gradients can add up to "
            "its change. Use another --method."
        )
    path = Path(stream, ids, lead, metric, baseline)
    stretches = yield from path.halves((yield from path.stretches([(0, 0.5), (0.5, 1)])))
    metric.require(path.values[1], "from its embeddings")
    while True:
        effects = torch.stack([stretch.effects for stretch in stretches]).sum(0)
        size = max(abs(path.values[1] - path.values[0]), float(effects.abs().max()), 0.01)
        missed = abs(sum(stretch.error for stretch in stretches)) / size
        doubt = sum(stretch.doubt for stretch in stretches) / size / PESSIMISM
        if missed <= TOLERANCE and doubt <= (TOLERANCE if path.steps < MOST_STEPS / 2 else ROUGH):
            found = [Effect("token", position=at, effect=value) for at, value in enumerate(effects.tolist())]
            return Integral(found[lead:], path.values[0], doubt)
        if path.steps >= MOST_STEPS:
            raise BadInput(
                f"after {path.steps} steps the gradients of {stream.name} are unsure by {max(missed, doubt):.1%}: "
                f"its output changes too abruptly along the way. {_advice(stream, lead)}."
            )
        stretches.sort(key=lambda stretch: -stretch.doubt)
        worst = [stretch for stretch in stretches[:HALVED] if stretch.doubt >= stretches[0].doubt / 4]
        stretches = stretches[len(worst) :] + (yield from path.halves(worst))


def _advice(stream: Stream, lead: int) -> str:
    if "16" in stream.network.dtype:
        return "Try --dtype float32"
    # A model treats its first token like no other, so it reacts wildly to one that is between two tokens.
    return "Try another --baseline or --method" if lead else "Try --bos, or another --method"
