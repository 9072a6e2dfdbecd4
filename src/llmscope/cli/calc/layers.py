from typing import Annotated

from llmscope.cli.calc.reading import calculate, matrix, numbers, vector
from llmscope.cli.flags import Flag, OutputFlags
from llmscope.schema.calc.layers import Activation, Mlp, Neuron, Norm, NormKind
from llmscope.schema.requests import require

Inputs = Annotated[str | None, Flag("--inputs", metavar="X,X,...", help="The numbers that go in.")]
Weights = Annotated[
    list[str] | None,
    Flag("--weights", metavar="W,W,...", help="A neuron's weights, one for each input. Repeat it for a layer."),
]
Bias = Annotated[list[str] | None, Flag("--bias", metavar="B", help="One number for all, or one for each. Default: 0.")]
ActivationFlag = Annotated[
    Activation, Flag("--activation", metavar="NAME", help="relu (the default), gelu, silu, sigmoid, tanh or none.")
]


def _bias(given: list[str] | None, name: str) -> list[float]:
    return vector(",".join(given or ["0"]), name)


def neuron(
    output: OutputFlags,
    inputs: Inputs = None,
    weights: Weights = None,
    bias: Bias = None,
    activation: ActivationFlag = "relu",
) -> int:
    """Work out a neuron, or a layer of them.

    \b
      llmscope calc neuron --inputs 1,0.5,-1 --weights 0.8,-0.2,0.4 --bias 0.1
      llmscope calc neuron --inputs 1,2 --weights 1,-1 --weights 0.5,0.5 --activation gelu
    """
    require(inputs and weights, "a neuron needs both, as in: --inputs 1,0.5,-1 --weights 0.8,-0.2,0.4")
    rows = matrix(weights or [], "--weights")
    return calculate(Neuron(vector(inputs or "", "--inputs"), [*rows], _bias(bias, "--bias"), activation), output)


def mlp(
    output: OutputFlags,
    inputs: Inputs = None,
    weights: Weights = None,
    bias: Bias = None,
    weights2: Annotated[
        list[str] | None, Flag("--weights2", metavar="W,W,...", help="The same for the second layer.")
    ] = None,
    bias2: Annotated[list[str] | None, Flag("--bias2", metavar="B", help="The second layer's bias.")] = None,
    activation: ActivationFlag = "relu",
) -> int:
    """Stack two layers, and see why they need an activation.

    \b
      llmscope calc mlp
      llmscope calc mlp --activation none
      llmscope calc mlp --inputs 1,1 --weights "1,1; 1,1" --bias 0,-1 --weights2 1,-2

    With no weights, it works an example. The last line above is the exclusive or of two inputs that are
    0 or 1. One layer cannot compute that, and with --activation none, two layers are only one.
    """
    if not (weights or weights2):
        inputs, bias = inputs or "1,0.5,-1", bias or ["0.1,0.2"]
        weights, weights2 = ["0.8,-0.2,0.4", "-0.5,0.4,0.9"], ["1,-2", "0.5,1"]
    require(inputs and weights and weights2, "give all of --inputs, --weights and --weights2, or none for an example.")
    request = Mlp(
        vector(inputs or "", "--inputs"),
        matrix(weights or [], "--weights"),
        matrix(weights2 or [], "--weights2"),
        _bias(bias, "--bias"),
        _bias(bias2, "--bias2"),
        activation,
    )
    return calculate(request, output)


def norm(
    output: OutputFlags,
    values: Annotated[list[str] | None, Flag(metavar="NUMBER")] = None,
    inputs: Inputs = None,
    kind: Annotated[NormKind, Flag("--kind", metavar="NAME", help="layer (the default) or rms.")] = "layer",
    gain: Annotated[str, Flag("--gain", metavar="G", help="One number for all, or one for each. Default: 1.")] = "1",
    bias: Bias = None,
    eps: Annotated[float, Flag("--eps", metavar="E", help="Added under the square root. Default: 1e-5.")] = 1e-5,
) -> int:
    """Normalise a vector, as layer norm or RMS norm does.

    \b
      llmscope calc norm 2 4 -1 7
      llmscope calc norm 2 4 -1 7 --kind rms --gain 1,1,2,2
    """
    require(not (values and inputs), "give the numbers as arguments or as --inputs, not both.")
    given = numbers(values if inputs is None else [inputs], "norm")
    return calculate(Norm(given, kind, vector(gain, "--gain"), _bias(bias, "--bias"), eps), output)
