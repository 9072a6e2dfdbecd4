from collections.abc import Iterator

from llmscope.schema.calc.layers import Activation, Mlp, Neuron, Norm, Normed, Pass, Passes
from llmscope.views.drawing.lines import Canvas, Line, faint, prose, strong
from llmscope.views.drawing.table import Column, table, text
from llmscope.views.drawing.vector_formulas import MOST_DIMENSIONS, alike, equation, factor, number, sum_of, vectors

MEANINGS: dict[Activation, str] = {
    "relu": "relu(z) is z if that is above 0, and else 0.",
    "gelu": "gelu(z) is z × the chance that a standard normal number is below z.",
    "silu": "silu(z) is z / (1 + e^−z).",
    "sigmoid": "sigmoid(z) is 1 / (1 + e^−z), between 0 and 1.",
    "tanh": "tanh(z) is (e^z − e^−z) / (e^z + e^−z), between −1 and 1.",
    "none": "There is no activation, so a sum goes on as it is.",
}
MOST_LISTED = 50


def neuron(request: Neuron, result: Passes, canvas: Canvas) -> Iterator[Line]:
    [only] = result.layers
    activation = request.activation
    yield from prose(f"output = {_applied(activation, 'weights · inputs + bias')}", canvas.width, "bold")
    yield from prose(MEANINGS[activation], canvas.width)
    yield []
    if len(only.sums) > 1:
        yield from _layer(only, "inputs", "output", canvas)
        return
    [weights], [total] = only.layer.weights, only.sums
    products = [x * weight for x, weight in zip(only.inputs, weights, strict=True)]
    names = [faint("inputs"), faint("weights"), faint("products")]
    yield from vectors(names, [only.inputs, weights, products], canvas)
    yield []
    terms = sum_of(map(factor, products[:MOST_DIMENSIONS]), len(products))
    yield from equation("sum", f"{terms} + bias {factor(only.layer.bias[0])}", number(total), canvas)
    yield from equation("output", _applied(activation, number(total)), number(only.outputs[0]), canvas)


def mlp(request: Mlp, result: Passes, canvas: Canvas) -> Iterator[Line]:
    first, second = result.layers
    yield from prose(f"h = {_applied(request.activation, 'W₁·x + b₁')}, and then y = W₂·h + b₂", canvas.width, "bold")
    yield from prose(MEANINGS[request.activation], canvas.width)
    yield []
    yield from _layer(first, "x", "h", canvas, "₁")
    yield []
    yield from _layer(second, "h", "y", canvas, "₂")
    yield []
    if result.collapsed is None:
        advice = "The activation is what makes these two layers more than one. Try --activation none."
        yield from prose(advice, canvas.width)
        return
    yield from prose("The two layers collapse into one: W = W₂·W₁ and b = W₂·b₁ + b₂", canvas.width, "bold")
    yield from prose("It gives the same y, whatever x is.", canvas.width)
    yield []
    yield from _layer(result.collapsed, "x", "y", canvas)


def _applied(activation: Activation, argument: str) -> str:
    return argument if activation == "none" else f"{activation}({argument})"


def _layer(step: Pass, inputs: str, output: str, canvas: Canvas, subscript: str = "") -> Iterator[Line]:
    """The inputs above the weights, a row for each neuron; then each neuron's sum."""
    layer = step.layer
    names = [faint(inputs), *(faint(f"W{subscript} row {at}") for at in range(len(step.sums)))]
    yield from vectors(names, [step.inputs, *layer.weights], canvas)
    yield []
    for at, (weights, bias) in enumerate(zip(layer.weights, layer.bias, strict=True)):
        pairs = zip(weights[:MOST_DIMENSIONS], step.inputs, strict=False)
        working = f"{sum_of((f'{factor(weight)}×{factor(x)}' for weight, x in pairs), len(weights))} + {factor(bias)}"
        if layer.activation != "none":
            working = f"{_applied(layer.activation, working)} = {_applied(layer.activation, number(step.sums[at]))}"
        yield from equation(f"{output[:3]} {at}", working, number(step.outputs[at]), canvas)


def norm(request: Norm, result: Normed, canvas: Canvas) -> Iterator[Line]:
    centres, inputs, count = request.kind == "layer", request.inputs[:MOST_LISTED], len(request.inputs)
    plain = set(request.gains) == {1} and set(request.biases) == {0}
    formula = "(x − mean) / √(variance + ε)" if centres else "x / √(mean square + ε)"
    yield from prose(f"output = {formula}{'' if plain else ' × gain + bias'}", canvas.width, "bold")
    effect = "Layer norm gives a vector mean 0 and spread 1." if centres else "RMS norm rescales without centring."
    yield from prose(effect, canvas.width)
    yield []
    centred = [each - result.mean for each in inputs]
    if centres:
        yield from equation("mean", f"({sum_of(map(factor, inputs), count)}) ÷ {count:,}", number(result.mean), canvas)
    squares = sum_of((f"{factor(each)}²" for each in centred), count)
    mean_square = number(result.mean_square)
    yield from equation("var" if centres else "square", f"({squares}) ÷ {count:,}", mean_square, canvas)
    yield from equation("spread", f"√({mean_square} + {request.eps:g})", number(result.spread), canvas)
    yield []

    def step(title: str, values: list[float], spare: int = 0, last: bool = False) -> Column:
        cells = list(map(alike(values[:MOST_LISTED]), values[:MOST_LISTED]))
        return Column(title, list(map(strong, cells)) if last else cells, spare=spare)

    columns = [
        text("", [faint(str(at)) for at in range(len(inputs))], spare=3),
        step("x", inputs),
        step("− mean", centred, spare=2) if centres else None,
        step("÷ spread", result.normalised, spare=0 if plain else 1, last=plain),
        None if plain else step("× gain + bias", result.outputs, last=True),
    ]
    yield from table(columns, canvas.width)
    if count > MOST_LISTED:
        yield from prose(f"… {count - MOST_LISTED:,} more; -f tsv lists them all", canvas.width)
