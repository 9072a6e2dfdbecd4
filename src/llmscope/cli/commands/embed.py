from typing import Annotated

from llmscope.cli.flags import Flag, InputFlags, ModelFlags, OutputFlags, PromptFlags
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.cli.vector_flags import VectorFlags
from llmscope.schema.embed import Embed
from llmscope.schema.requests import require


def command(
    inputs: InputFlags,
    vectors: VectorFlags,
    models: ModelFlags,
    prompt: PromptFlags,
    output: OutputFlags,
    neighbors: Annotated[bool, Flag("--neighbors", help="List the nearest tokens, by cosine.")] = False,
    plot: Annotated[bool, Flag("--plot", help="Draw the vectors on their first two principal components.")] = False,
    positions: Annotated[bool, Flag("--positions", help="Show the learned position vectors. Takes no text.")] = False,
    layer: Annotated[
        int | None, Flag("--layer", metavar="L", help="The vector after this block, in context; -1 is the last.")
    ] = None,
) -> int:
    """Show the vector that stands for each word or text.

    \b
      llmscope embed cat dog car
      llmscope embed cat --neighbors
      llmscope embed cat dog horse red green blue one two three --plot
      llmscope embed "We sat on the river bank" --layer 6 --word bank
      llmscope embed --positions
      llmscope embed -m minilm -i sentences.txt -o vectors.npy

    Several tokens get the mean of their vectors; a sentence model gives its own sentence vectors.
    -o also writes .npy and .safetensors.
    """
    request = Embed(
        neighbors=neighbors,
        plot=plot,
        positions=positions,
        layer=layer,
        **vectors.options(),
        **models.options(),
        **prompt.options(),
    )
    if positions:
        require(not (inputs.texts or inputs.files or inputs.column), "--positions takes no text. Give none.")
    source = Source.nothing() if positions else Source(inputs, messages=prompt.messages)
    return run(request, source, output, models.no_worker)
