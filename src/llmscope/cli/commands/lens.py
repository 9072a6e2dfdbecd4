from typing import Annotated

from llmscope.cli.flags import Bits, Exact, Flag, InputFlags, ModelFlags, OutputFlags, PromptFlags, Top
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.schema.lens import Lens


def command(
    inputs: InputFlags,
    models: ModelFlags,
    prompt: PromptFlags,
    output: OutputFlags,
    top: Top = 10,
    target: Annotated[
        list[str] | None, Flag("--target", metavar="WORD", help="Follow this word through the layers. Repeatable.")
    ] = None,
    exact: Exact = False,
    layer: Annotated[int | None, Flag("--layer", metavar="L", help="Only this layer, from 0; -1 is the last.")] = None,
    position: Annotated[
        int | None, Flag("--position", metavar="P", help="Look at this token, from 0. Default: the last, -1.")
    ] = None,
    each: Annotated[bool, Flag("--each", help="Look at every token: a heatmap of layers by positions.")] = False,
    neurons: Annotated[bool, Flag("--neurons", help="List the MLP neurons that fire most instead.")] = False,
    bits: Bits = False,
) -> int:
    """Show the prediction forming, block by block.

    \b
      llmscope lens "The Eiffel Tower is in the city of"
      llmscope lens "The Eiffel Tower is in the city of" --target Paris
      llmscope lens "The Eiffel Tower is in the city of" --each
      llmscope lens "The Eiffel Tower is in the city of" --neurons --layer 9

    Each layer's output goes through the model's final norm and head, so the last layer equals `logits`.
    """
    request = Lens(
        top=top,
        target=target or [],
        exact=exact,
        layer=layer,
        position=position,
        each=each,
        neurons=neurons,
        bits=bits,
        **models.options(),
        **prompt.options(),
    )
    return run(request, Source(inputs, messages=prompt.messages), output, models.no_worker)
