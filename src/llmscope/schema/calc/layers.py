from typing import Literal, NamedTuple

from msgspec import Struct

from llmscope.schema.calc import Calculation, Matrix, Vector, Worked, one_each, require_matrix, require_numbers
from llmscope.schema.requests import require, require_range

Activation = Literal["relu", "gelu", "silu", "sigmoid", "tanh", "none"]
NormKind = Literal["layer", "rms"]
MOST_NEURONS = 100  # in a layer
PER_INPUT = "one for each input"


class Layer(NamedTuple):
    weights: Matrix  # [neuron, input]
    bias: Vector
    activation: Activation


class Pass(Struct):
    """Some inputs through a layer."""

    layer: Layer
    inputs: Vector
    sums: Vector  # before the activation
    outputs: Vector


class Passes(Worked):
    layers: list[Pass]
    collapsed: Pass | None = None  # the one layer that does the same, if there is one


def _layer(weights: Matrix, bias: float | Vector, activation: Activation, suffix: str = "") -> Layer:
    require(len(weights) <= MOST_NEURONS, f"a layer here has at most {MOST_NEURONS} neurons.")
    return Layer(weights, one_each(f"--bias{suffix}", bias, len(weights), "neuron"), activation)


class Neuron(Calculation):
    """activation(weights · inputs + bias). Several lists of `weights` make a layer, with a neuron for each."""

    inputs: Vector
    weights: list[float | Vector]
    bias: float | Vector = 0.0
    activation: Activation = "relu"

    def check(self) -> None:
        require_numbers("--inputs", self.inputs)
        require_matrix("--weights", self._rows, len(self.inputs), PER_INPUT)
        _ = self.layers

    @property
    def _rows(self) -> Matrix:
        rows = [row for row in self.weights if isinstance(row, list)]
        require(len(rows) in (0, len(self.weights)), "weights is a list of numbers, or a list of such lists.")
        return rows or [[weight for weight in self.weights if not isinstance(weight, list)]]

    @property
    def layers(self) -> list[Layer]:
        return [_layer(self._rows, self.bias, self.activation)]


class Mlp(Calculation):
    """Two layers with `activation` between them: `weights` and `bias`, then `weights2` and `bias2`."""

    inputs: Vector
    weights: Matrix
    weights2: Matrix
    bias: float | Vector = 0.0
    bias2: float | Vector = 0.0
    activation: Activation = "relu"

    def check(self) -> None:
        require_numbers("--inputs", self.inputs)
        require_matrix("--weights", self.weights, len(self.inputs), PER_INPUT)
        require_matrix("--weights2", self.weights2, len(self.weights), "one for each neuron of the first layer")
        _ = self.layers

    @property
    def layers(self) -> list[Layer]:
        return [_layer(self.weights, self.bias, self.activation), _layer(self.weights2, self.bias2, "none", "2")]


class Normed(Worked):
    mean: float  # what is taken off: 0 for RMS norm
    mean_square: float  # of what is left
    spread: float  # what that is divided by
    normalised: Vector
    outputs: Vector


class Norm(Calculation):
    """Layer norm or RMS norm of one vector. `gain` and `bias` are one number, or one for each dimension."""

    inputs: Vector
    kind: NormKind = "layer"
    gain: float | Vector = 1.0
    bias: float | Vector = 0.0
    eps: float = 1e-5

    def check(self) -> None:
        require_numbers("norm", self.inputs)
        require_range("--eps", self.eps, 0, 1)
        _ = self.gains, self.biases

    @property
    def gains(self) -> Vector:
        return one_each("--gain", self.gain, len(self.inputs), "dimension")

    @property
    def biases(self) -> Vector:
        return one_each("--bias", self.bias, len(self.inputs), "dimension")
