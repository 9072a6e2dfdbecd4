from pathlib import Path
from typing import Annotated

from llmscope.cli.flags import Flag, OutputFlags
from llmscope.cli.listing import print_listing
from llmscope.cli.report import say
from llmscope.errors import Error
from llmscope.schema.requests import ModelRequest


def command(
    output: OutputFlags,
    models: Annotated[list[str], Flag(metavar="MODEL")],
    tokenizer_only: Annotated[bool, Flag("--tokenizer-only", help="Leave out the weights.")] = False,
) -> int:
    """Download models now, to use them offline later.

    \b
      llmscope fetch gpt2 distilgpt2 gpt-4o

    A model that is already here is left as it is.
    """
    from llmscope.core.download import fetch

    offline, found = ModelRequest(model=models).offline, []
    for name in models:
        try:
            need = "tokenizer" if tokenizer_only else "weights"
            found.append((name, *fetch(name, need, Path.cwd(), offline, lambda text: say("note", text))))
        except Error as error:
            say("error", str(error))
    print_listing("fetch", ["model", "commit", "path"], found, output)
    return 0 if len(found) == len(models) else 2
