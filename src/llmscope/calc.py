"""The calculations of `llmscope calc` as Python functions, such as `calc.softmax([2, 1, 0.1], temperature=2)`."""

import inspect
from collections.abc import Callable
from typing import ParamSpec

from llmscope.api import Table, _function
from llmscope.schema.calc import Calculation
from llmscope.schema.calc.compute import Compute
from llmscope.schema.calc.layers import Mlp, Neuron, Norm
from llmscope.schema.calc.probability import Loss, Softmax
from llmscope.schema.calc.vectors import Attention, Cosine, Positions
from llmscope.schema.calc.words import Bow, Classify

P = ParamSpec("P")


def _on_numbers(kind: Callable[P, Calculation]) -> Callable[P, Table]:
    """The same as any analysis's function, less the texts."""
    signature = inspect.signature(kind)
    on_texts: Callable[..., Table] = _function(kind)

    def function(*arguments: P.args, **options: P.kwargs) -> Table:
        return on_texts("", **signature.bind(*arguments, **options).arguments)

    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = on_texts.__name__
    function.__doc__ = kind.__doc__
    return function


softmax = _on_numbers(Softmax)
loss = _on_numbers(Loss)
neuron = _on_numbers(Neuron)
mlp = _on_numbers(Mlp)
norm = _on_numbers(Norm)
cosine = _on_numbers(Cosine)
attention = _on_numbers(Attention)
positions = _on_numbers(Positions)
compute = _on_numbers(Compute)
bow = _function(Bow)
classify = _function(Classify)
