from typing import Annotated

from llmscope.cli.flags import Flag, InputFlags, ModelFlags, OutputFlags, PromptFlags
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.schema.attention import Attention


def command(
    inputs: InputFlags,
    models: ModelFlags,
    prompt: PromptFlags,
    output: OutputFlags,
    layer: Annotated[int | None, Flag("--layer", metavar="L", help="The layer, from 0; -1 is the last.")] = None,
    head: Annotated[int | None, Flag("--head", metavar="H", help="The head, from 0; -1 is the last.")] = None,
) -> int:
    """Show which tokens each token looks at.

    \b
      llmscope attention "The cat is big, it must have eaten a lot."
      llmscope attention "The cat is big, it must have eaten a lot." --layer 4 --head 3

    Leaving out the layer or the head averages over it. With neither, an overview shows where to look.
    """
    request = Attention(layer=layer, head=head, **models.options(), **prompt.options())
    return run(request, Source(inputs, messages=prompt.messages), output, models.no_worker)
