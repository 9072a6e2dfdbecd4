"""Each calculation with its working. The formulas that `--explain` also shows are in `drawing`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from llmscope.schema.calc import Calculation, Worked
from llmscope.schema.calc.compute import Compute
from llmscope.schema.calc.layers import Mlp, Neuron, Norm
from llmscope.schema.calc.probability import Loss, Softmax
from llmscope.schema.calc.vectors import Attention, Cosine, Positions
from llmscope.schema.calc.words import Bow, Classify
from llmscope.schema.records import Answer
from llmscope.views.drawing.lines import Canvas, Line
from llmscope.views.pictures import Picture
from llmscope.views.pictures.calc import compute, layers, positions, probability, vectors, words

DRAWINGS: dict[type[Calculation], Callable[[Any, Any, Canvas], Iterable[Line]]] = {
    Softmax: probability.softmax,
    Loss: probability.loss,
    Neuron: layers.neuron,
    Mlp: layers.mlp,
    Norm: layers.norm,
    Cosine: vectors.cosine,
    Attention: vectors.attention,
    Positions: positions.positions,
    Compute: compute.budget,
}


class Working(Picture[Calculation, Worked]):
    def draw(self, answer: Answer[Worked]) -> Iterator[Line]:
        for _, result in answer.answered:
            yield from DRAWINGS[type(self.request)](self.request, result, self.canvas)


def View(request: Calculation, canvas: Canvas) -> Picture[Any, Any]:
    if isinstance(request, Bow):
        return words.Bags(request, canvas)
    return words.Labels(request, canvas) if isinstance(request, Classify) else Working(request, canvas)
