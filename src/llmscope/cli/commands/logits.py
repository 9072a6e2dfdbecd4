from typing import Annotated

from llmscope.cli.flags import (
    Bits,
    Exact,
    Explain,
    FilterFlags,
    Flag,
    InputFlags,
    ModelFlags,
    OutputFlags,
    PromptFlags,
    Top,
)
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.schema.logits import Logits


def command(
    inputs: InputFlags,
    filters: FilterFlags,
    models: ModelFlags,
    prompt: PromptFlags,
    output: OutputFlags,
    top: Top = 10,
    target: Annotated[
        list[str] | None, Flag("--target", metavar="WORD", help="Score this word instead. Repeat it for a choice.")
    ] = None,
    exact: Exact = False,
    temperature: Annotated[
        list[float] | None,
        Flag("-T", "--temperature", metavar="T", help="Divide the logits by T; 0 is greedy. Repeat it to compare."),
    ] = None,
    each: Annotated[bool, Flag("--each", help="Predict after every token, not only the last.")] = False,
    bits: Bits = False,
    explain: Explain = False,
) -> int:
    """Show the probabilities of the next token.

    \b
      llmscope logits "The capital of France is"
      llmscope logits "The capital of France is" -T 0.5 -T 1 -T 2
      llmscope logits "The capital of France is" --target Paris --get prob
      llmscope logits "What a waste of time. The film was" --target good --target bad
      printf 'The capital of France is\\nThe opposite of hot is\\n' | llmscope logits
    """
    request = Logits(
        top=top,
        target=target or [],
        exact=exact,
        temperature=temperature or 1.0,
        each=each,
        bits=bits,
        explain=explain,
        **filters.options(),
        **models.options(),
        **prompt.options(),
    )
    return run(request, Source(inputs, messages=prompt.messages), output, models.no_worker)
