from typing import Annotated

from llmscope.cli.calc.reading import calculate, numbers
from llmscope.cli.flags import Bits, Flag, OutputFlags
from llmscope.schema.calc.probability import Loss, Softmax


def softmax(
    output: OutputFlags,
    logits: Annotated[list[str] | None, Flag(metavar="LOGIT")] = None,
    temperature: Annotated[
        list[float] | None,
        Flag("-T", "--temperature", metavar="T", help="Divide the logits by T; 0 is greedy. Repeat it to compare."),
    ] = None,
) -> int:
    """Turn logits into probabilities.

    \b
      llmscope calc softmax 2 1 0.1 -1 2
      llmscope calc softmax 2 1 0.1 -1 2 -T 0.5 -T 2
      llmscope logits "The capital of France is" --get logit | llmscope calc softmax
    """
    return calculate(Softmax(numbers(logits, "softmax"), temperature or 1.0), output)


def loss(
    output: OutputFlags,
    probs: Annotated[list[str] | None, Flag(metavar="PROB")] = None,
    bits: Bits = False,
    total: Annotated[bool, Flag("--total", help="Give one row: the mean loss, the total and the perplexity.")] = False,
) -> int:
    """Turn the probabilities of the right tokens into losses.

    \b
      llmscope calc loss 0.9 0.01
      llmscope calc loss 1/50257 --bits
      llmscope calc loss 50% 25% --total --get perplexity
    """
    return calculate(Loss(numbers(probs, "loss"), bits, total), output)
