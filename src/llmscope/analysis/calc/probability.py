import math
import sys

from llmscope.schema.calc import Vector
from llmscope.schema.calc.probability import Distribution, Distributions, Loss, Losses, Softmax


def distribution(logits: Vector, temperature: float = 1.0) -> Distribution:
    largest = max(logits)
    if temperature == 0:
        best = logits.index(largest)
        return Distribution(temperature, [float(at == best) for at in range(len(logits))], 1.0)
    exps = [math.exp((logit - largest) / temperature) for logit in logits]
    total = math.fsum(exps)
    return Distribution(temperature, [each / total for each in exps], total)


def softmax(request: Softmax) -> Distributions:
    return Distributions([distribution(request.logits, temperature) for temperature in request.temperatures])


def loss(request: Loss) -> Losses:
    losses = [abs(math.log(prob)) for prob in request.probs]  # -log, but never -0.0
    total = math.fsum(losses)
    mean = total / len(losses)
    return Losses(losses, total, math.exp(mean) if mean < math.log(sys.float_info.max) else None)
