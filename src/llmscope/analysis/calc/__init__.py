"""The textbook's steps in plain Python floats: no model, and nothing slow to import."""

from collections.abc import Callable, Iterator
from typing import Any

from llmscope.analysis.calc import compute, layers, probability, vectors
from llmscope.analysis.job import Job
from llmscope.schema.calc import Calculation, Worked
from llmscope.schema.calc.compute import Compute
from llmscope.schema.calc.layers import Mlp, Neuron, Norm
from llmscope.schema.calc.probability import Loss, Softmax
from llmscope.schema.calc.vectors import Attention, Cosine, Positions
from llmscope.schema.calc.words import Bow, Classify
from llmscope.schema.results import Event

ON_NUMBERS: dict[type[Calculation], Callable[[Any], Worked]] = {
    Softmax: probability.softmax,
    Loss: probability.loss,
    Neuron: layers.forward,
    Mlp: layers.forward,
    Norm: layers.norm,
    Cosine: vectors.cosine,
    Attention: vectors.attention,
    Positions: vectors.positions,
    Compute: compute.budget,
}


def run(job: Job, request: Calculation) -> Iterator[Event]:
    if isinstance(request, Bow):
        from llmscope.analysis.calc.words import bow

        yield from bow(job, request)
    elif isinstance(request, Classify):
        from llmscope.analysis.calc.classifier import classify

        yield from classify(job, request)
    else:
        yield ON_NUMBERS[type(request)](request)
