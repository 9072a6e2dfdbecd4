from typing import Annotated

from llmscope.cli.flags import Flag, ModelFlags, OutputFlags
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.schema.inspect import Inspect


def command(
    output: OutputFlags,
    names: Annotated[list[str] | None, Flag(metavar="MODEL")] = None,
    model: Annotated[
        list[str] | None,
        Flag("-m", "--model", metavar="NAME", help="The same as an argument. Default: $LLMSCOPE_MODEL or gpt2."),
    ] = None,
    offline: Annotated[bool | None, Flag("--offline", help="Never ask the Hub.")] = None,
) -> int:
    """Show what a model is made of, without downloading its weights.

    \b
      llmscope inspect
      llmscope inspect -m gpt2 -m smollm2 -m bert
      llmscope inspect EleutherAI/pythia-70m --get parameters
      llmscope inspect ./folder-with-a-config

    A folder needs only a config.json.
    """
    models = ModelFlags(model=[*(names or ()), *(model or ())] or None, offline=offline)
    # It may use the network, which the worker never does.
    return run(Inspect(**models.options()), Source.nothing(), output, no_worker=True)
