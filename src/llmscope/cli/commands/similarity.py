import re
from typing import Annotated, Literal

from msgspec.structs import replace

from llmscope.cli.flags import Explain, Flag, InputFlags, ModelFlags, OutputFlags, PromptFlags
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.cli.vector_flags import VectorFlags
from llmscope.schema.requests import require
from llmscope.schema.similarity import Similarity


def command(
    inputs: InputFlags,
    vectors: VectorFlags,
    models: ModelFlags,
    prompt: PromptFlags,
    output: OutputFlags,
    analogy: Annotated[
        bool, Flag("--analogy", help='Read each text as a sum, like "king - man + woman", and list the nearest tokens.')
    ] = False,
    pairs: Annotated[
        str | None, Flag("--pairs", metavar="A,B", help="Compare these two columns of a table, row by row.")
    ] = None,
    explain: Explain = False,
    layer: Annotated[
        str | None,
        Flag("--layer", metavar="L", help="Compare the vectors after this block, in context; -1 is the last, or all."),
    ] = None,
) -> int:
    """Compare words or texts by the cosine of their vectors.

    \b
      llmscope similarity hot cold --explain
      llmscope similarity cat dog kitten car truck banana
      llmscope similarity --analogy "king - man + woman"
      llmscope similarity "the river bank" "a loan from the bank" --word bank --layer all
      llmscope similarity -m minilm -i pairs.csv --pairs question,answer
      for w in cold warm banana; do llmscope similarity hot "$w" --get cosine; done
    """
    request = Similarity(
        analogy=analogy,
        pairs=pairs is not None,
        explain=explain,
        layer=_layer(layer),
        **vectors.options(),
        **models.options(),
        **prompt.options(),
    )
    if analogy and inputs.texts and len(inputs.texts) > 2 and {"+", "-", "−"}.issuperset(inputs.texts[1::2]):
        inputs.texts = [" ".join(inputs.texts)]  # typed without quotes: its minus does not mean stdin
    source = Source(inputs, messages=prompt.messages) if pairs is None else _columns(inputs, pairs, prompt.messages)
    return run(request, source, output, models.no_worker)


def _layer(typed: str | None) -> int | Literal["all"] | None:
    if typed is None or typed == "all":
        return None if typed is None else "all"
    require(re.fullmatch(r"-?[0-9]{1,9}", typed), f"--layer must be a block's number or all, not {typed!r}.")
    return int(typed)


def _columns(inputs: InputFlags, pairs: str, messages: str | None) -> Source:
    names = pairs.split(",")
    require(len(names) == 2 and all(names), f"--pairs takes two columns' names with a comma between, not {pairs!r}.")
    require(
        not (inputs.column or inputs.whole or messages or set(inputs.texts or ()) - {"-"}),
        "--pairs reads a table from stdin or -i, so it cannot go with texts, --column, --whole or --messages.",
    )
    return Source(replace(inputs, column=names[0]), context_column=names[1])
