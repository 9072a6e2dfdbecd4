from typing import Annotated, Any

from llmscope.cli.flags import Flag, InputFlags, ModelFlags, OutputFlags, PromptFlags
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.schema.requests import require
from llmscope.schema.tokenize import Tokenize


def command(
    inputs: InputFlags,
    models: ModelFlags,
    prompt: PromptFlags,
    output: OutputFlags,
    count: Annotated[bool, Flag("--count", help="Print only the number of tokens.")] = False,
    ids: Annotated[bool, Flag("--ids", help="Print only the ids.")] = False,
    decode: Annotated[bool, Flag("--decode", help="Turn ids back into text.")] = False,
    trace: Annotated[bool, Flag("--trace", help="Show how BPE builds each word, merge by merge.")] = False,
    fail_over: Annotated[
        int | None, Flag("--fail-over", metavar="N", help="Exit with status 1 if a text has more than N tokens.")
    ] = None,
) -> int:
    """Cut text into the tokens that a model reads.

    \b
      llmscope tokenize "unbelievable"
      llmscope tokenize unbelievable " Paris" -m gpt2 -m gpt-4 -m gpt-4o
      llmscope tokenize "unbelievable" --trace
      llmscope tokenize -i README.md -m gpt-4o --count --fail-over 8000
      llmscope tokenize --decode 464 3139

    Files and stdin are read whole, with every character; --lines reads one text per line.
    """
    modes: list[Any] = [mode for mode, on in {"count": count, "ids": ids, "text": decode, "trace": trace}.items() if on]
    require(len(modes) < 2, "use only one of --count, --ids, --decode and --trace.")
    if decode and inputs.texts and "-" not in inputs.texts and inputs.whole is None:
        inputs.texts = [" ".join(inputs.texts)]  # unquoted ids are one sequence
    request = Tokenize(show=next(iter(modes), "tokens"), fail_over=fail_over, **models.options(), **prompt.options())
    return run(request, Source(inputs, documents=True, messages=prompt.messages), output, models.no_worker)
