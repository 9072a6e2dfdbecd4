import math
from collections.abc import Callable

from llmscope.analysis.calc.vectors import dot, magnifying
from llmscope.schema.calc import Vector
from llmscope.schema.calc.layers import Activation, Layer, Mlp, Neuron, Norm, Normed, Pass, Passes
from llmscope.schema.requests import require


def sigmoid(z: float) -> float:
    return 1 / (1 + math.exp(-z)) if z >= 0 else math.exp(z) / (1 + math.exp(z))  # exp never overflows


ACTIVATIONS: dict[Activation, Callable[[float], float]] = {
    "relu": lambda z: max(0.0, z),
    "gelu": lambda z: z * math.erfc(-z / math.sqrt(2)) / 2,
    "silu": lambda z: z * sigmoid(z),
    "sigmoid": sigmoid,
    "tanh": math.tanh,
    "none": lambda z: z,
}


def forward(request: Neuron | Mlp) -> Passes:
    passes, inputs = [], request.inputs
    for layer in request.layers:
        passes.append(_through(layer, inputs))
        inputs = passes[-1].outputs
    if isinstance(request, Mlp) and request.activation == "none":
        return Passes(passes, _through(_collapsed(*request.layers), request.inputs))
    return Passes(passes)


def _through(layer: Layer, inputs: Vector) -> Pass:
    sums = [dot([*row, bias], [*inputs, 1]) for row, bias in zip(layer.weights, layer.bias, strict=True)]
    return Pass(layer, inputs, sums, list(map(ACTIVATIONS[layer.activation], sums)))


def _collapsed(first: Layer, second: Layer) -> Layer:
    """W₂(W₁x + b₁) + b₂ = (W₂W₁)x + (W₂b₁ + b₂)"""
    weights = [[dot(row, column) for column in zip(*first.weights, strict=True)] for row in second.weights]
    return Layer(weights, _through(second, first.bias).sums, "none")


def norm(request: Norm) -> Normed:
    power = magnifying(max(math.sqrt(request.eps), *map(abs, request.inputs)))
    inputs = [math.ldexp(each, power) for each in request.inputs]
    mean = math.fsum(inputs) / len(inputs) if request.kind == "layer" else 0.0
    if request.kind == "layer" and len(set(inputs)) == 1:
        mean = inputs[0]  # or rounding would be taken for spread
    centred = [each - mean for each in inputs]
    mean_square = dot(centred, centred) / len(inputs)
    spread = math.sqrt(mean_square + math.ldexp(request.eps, 2 * power))
    require(spread, "these numbers have no spread to divide by. That is what --eps is for: make it more than 0.")
    normalised = [each / spread for each in centred]
    outputs = [z * gain + bias for z, gain, bias in zip(normalised, request.gains, request.biases, strict=True)]
    return Normed(
        math.ldexp(mean, -power), math.ldexp(mean_square, -2 * power), math.ldexp(spread, -power), normalised, outputs
    )
