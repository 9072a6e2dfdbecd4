from typing import Annotated, Literal

from llmscope.cli.flags import Bits, Exact, Explain, Flag, InputFlags, ModelFlags, OutputFlags, PromptFlags
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.schema.loss import Loss
from llmscope.schema.requests import require


def command(
    inputs: InputFlags,
    models: ModelFlags,
    prompt: PromptFlags,
    output: OutputFlags,
    by: Annotated[
        Literal["text", "token", "word"],
        Flag("--by", metavar="UNIT", help="A row per text (the default), token or word."),
    ] = "text",
    total: Annotated[bool, Flag("--total", help="One row for the whole input, weighted by tokens.")] = False,
    context: Annotated[
        str | None, Flag("--context", metavar="TEXT", help="Read this first, and do not score it.")
    ] = None,
    context_column: Annotated[
        str | None, Flag("--context-column", metavar="NAME", help="Take each row's context from this column.")
    ] = None,
    exact: Exact = False,
    window: Annotated[
        int | None,
        Flag("--window", metavar="N", help="Tokens read at once. Default: the model's context, up to 2,048."),
    ] = None,
    stride: Annotated[
        int | None, Flag("--stride", metavar="N", help="Tokens from one window to the next. Default: half a window.")
    ] = None,
    bits: Bits = False,
    explain: Explain = False,
) -> int:
    """Measure how surprised the model is by a text.

    \b
      llmscope loss "The capital of France is Paris"
      llmscope loss "The old man the boats." --by word
      llmscope loss Paris London --context "The capital of France is"
      llmscope loss -i README.md --whole -m gpt2 -m distilgpt2
      llmscope loss -i stimuli.csv --column sentence --by word --bits -o surprisal.csv
    """
    require(context is None or context_column is None, "use --context or --context-column, not both.")
    require(context is None or prompt.messages is None, "--messages has its own context; leave out --context.")
    request = Loss(
        by=by,
        total=total,
        context=context,
        exact=exact,
        window=window,
        stride=stride,
        bits=bits,
        explain=explain,
        **models.options(),
        **prompt.options(),
    )
    source = Source(inputs, messages=prompt.messages, context_column=context_column)
    return run(request, source, output, models.no_worker)
