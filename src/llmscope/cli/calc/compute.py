from typing import Annotated

from llmscope.cli.calc.reading import calculate, number
from llmscope.cli.flags import Flag, OutputFlags
from llmscope.schema.calc.compute import Compute


def compute(
    output: OutputFlags,
    params: Annotated[str | None, Flag("--params", metavar="N", help="Parameters, such as 405e9 or 405B.")] = None,
    tokens: Annotated[str | None, Flag("--tokens", metavar="D", help="Training tokens, such as 15.6T.")] = None,
    flops: Annotated[str | None, Flag("--flops", metavar="C", help="Floating-point operations.")] = None,
) -> int:
    """Count a training run's operations, and split them best.

    \b
      llmscope calc compute --params 405e9 --tokens 15.6e12
      llmscope calc compute --params 70B
      llmscope calc compute --flops 1e24

    Two of the three give the third. One alone gives the compute-optimal run.
    """
    given = {"params": params, "tokens": tokens, "flops": flops}
    values = {name: number(text, f"--{name}") for name, text in given.items() if text is not None}
    return calculate(Compute(**values), output)
