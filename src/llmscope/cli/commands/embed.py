from llmscope.cli.flags import Exact, InputFlags, ModelFlags, OutputFlags, Special
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.schema.embed import Embed


def command(
    inputs: InputFlags, models: ModelFlags, output: OutputFlags, exact: Exact = False, special: Special = False
) -> int:
    """Show the vector that stands for each word.

    \b
      llmscope embed cat dog car
      llmscope embed cat --get norm
      llmscope embed cat dog car -o vectors.npy

    A word of several tokens gets the mean of their vectors. -o also writes .npy and .safetensors.
    """
    return run(Embed(exact=exact, special=special, **models.options()), Source(inputs), output, models.no_worker)
