"""Gradient descent: the loss of a batch, its gradient, and a step against it."""

import math

import numpy as np
import torch
from torch import Tensor

from llmscope.core.network import Network
from llmscope.core.training.examples import UNSCORED, Example
from llmscope.core.training.products import quicken
from llmscope.schema.train import Descent

LONGEST_GRADIENT = 1.0  # a longer one is scaled down to this
DECAY = 0.1  # AdamW's, on matrices
EPSILON = 1e-8
WARM_UP, LAST_RATE = 0.05, 0.1  # shares of the steps, and of the peak rate


def learning_rate(step: int, steps: int, peak: float) -> float:
    """Up in a straight line, then down along half a cosine. Steps count from 1."""
    warm = math.ceil(WARM_UP * steps)
    if step <= warm:
        return peak * step / warm
    return peak * (LAST_RATE + (1 - LAST_RATE) * (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2)


class Learner:
    """Changes a network's weights. The network stays in evaluation mode, so there is no dropout.

    With `mixed`, a step's products are in bfloat16. The weights, and all that is measured, stay in float32.
    """

    def __init__(self, network: Network, optimizer: str, mixed: bool = False) -> None:
        self._network = network
        self._weights: dict[str, Tensor] = dict(network.module.named_parameters())
        self._adam = optimizer == "adamw"
        quicken(network.module, mixed)
        groups = [
            {"params": [each for each in self._weights.values() if self._decay(each) == decay], "weight_decay": decay}
            for decay in (0.0, DECAY)
        ]
        self._optimizer = (
            torch.optim.AdamW(groups, betas=(0.9, 0.99), eps=EPSILON, fused=True)
            if self._adam
            else torch.optim.SGD(groups)
        )

    @torch.no_grad()
    def loss(self, batch: Example) -> float:
        logits, targets = self._predict(batch)
        return _mean_loss(logits.log_softmax(1), targets)

    def step(self, batch: Example, lr: float) -> float:
        """Returns the loss before the step."""
        loss = self._differentiate(batch)
        self._clip()
        self._update(lr)
        return loss

    def explained_step(self, batch: Example, lr: float) -> tuple[float, Descent]:
        """The same as the first `step`, following the weight with the steepest gradient."""
        before, loss = self.loss(batch), self._differentiate(batch)
        slopes = {name: each.grad for name, each in self._weights.items() if each.grad is not None}
        name = max(slopes, key=lambda name: float(slopes[name].abs().max()))
        weights = self._weights[name].detach()
        index = tuple(map(int, np.unravel_index(int(slopes[name].abs().argmax()), weights.shape)))
        value, gradient, clipping = float(weights[index]), float(slopes[name][index]), self._clip()

        direction, decay = clipping * gradient, self._decay(weights)
        if self._adam:  # it divides the mean gradient by the root of the mean square, and so far there is only one
            direction = direction / (abs(direction) + EPSILON) + decay * value
        weights[index] = value - lr * direction
        alone = self.loss(batch)
        weights[index] = value
        self._update(lr)
        return loss, Descent(
            name=name,
            index=list(index),
            value=value,
            gradient=gradient,
            clipping=clipping,
            decay=decay,
            direction=direction,
            lr=lr,
            new_value=float(weights[index]),
            loss_before=before,
            loss_alone=alone,
            loss_after=self.loss(batch),
        )

    def _decay(self, weights: Tensor) -> float:
        return DECAY if self._adam and weights.ndim > 1 else 0.0

    def _predict(self, batch: Example) -> tuple[Tensor, Tensor]:
        """Logits [n, vocabulary] and targets [n]. The head sees only the n positions that are scored."""
        network = self._network
        ids, targets = (torch.from_numpy(array).to(network.device) for array in batch)
        scored = (targets != UNSCORED).flatten().nonzero()[:, 0]
        with network.head.register_forward_pre_hook(
            lambda _, inputs: (inputs[0].flatten(0, 1).index_select(0, scored)[None],)
        ):
            logits = network.module(input_ids=ids, use_cache=False).logits
        return logits.flatten(0, 1).float(), targets.flatten()[scored]

    @torch.enable_grad()
    def _differentiate(self, batch: Example) -> float:
        logits, targets = self._predict(batch)
        logprobs = logits.detach().log_softmax(1)
        loss = _mean_loss(logprobs, targets)
        # The slope of -ln p(target) in each logit is that token's probability, less 1 for the target.
        # Autograd would get the same from three more arrays of this size.
        slope = logprobs.exp_()
        slope[torch.arange(len(targets)), targets] -= 1
        logits.backward(slope.div_(len(targets)))
        return loss

    def _clip(self) -> float:
        """Returns the factor that the gradient was scaled by."""
        slopes = [each.grad for each in self._weights.values() if each.grad is not None]
        length = float(torch.nn.utils.get_total_norm(slopes))
        if length <= LONGEST_GRADIENT:
            return 1.0
        for slope in slopes:
            slope.mul_(LONGEST_GRADIENT / length)
        return LONGEST_GRADIENT / length

    def _update(self, lr: float) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = lr
        self._optimizer.step()
        self._optimizer.zero_grad()


def _mean_loss(logprobs: Tensor, targets: Tensor) -> float:
    return -float(logprobs.gather(1, targets[:, None]).cpu().double().mean())
