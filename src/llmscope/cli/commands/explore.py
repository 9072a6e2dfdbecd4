import os
from typing import Annotated

from llmscope.cli.flags import FilterFlags, Flag, InputFlags, ModelFlags, PromptFlags
from llmscope.cli.inputs import Source
from llmscope.cli.run import transport_for
from llmscope.errors import Error
from llmscope.schema.explore import Explore
from llmscope.schema.requests import Filters, Input, require, require_range


def command(
    filters: FilterFlags,
    models: ModelFlags,
    prompt: PromptFlags,
    texts: Annotated[list[str] | None, Flag(metavar="TEXT")] = None,
    temperature: Annotated[
        float, Flag("-T", "--temperature", metavar="T", help="The temperature to start at. Default: 1.")
    ] = 1.0,
    seed: Annotated[
        int | None, Flag("--seed", metavar="N", help="Sample the tokens that `generate` would with this seed.")
    ] = None,
) -> int:
    """Edit a prompt and watch the model, full screen.

    \b
      llmscope explore
      llmscope explore "The cat is big, it must have eaten a lot."
      llmscope explore "Once upon a time" -m distilgpt2 -T 0.8 --top-p 0.9
      llmscope explore "Name a fruit." -m smollm2 --chat

    Tab leaves the prompt; the keys are then listed on screen. Leaving prints the command for the last view.
    """
    request = Explore(**models.options(), **prompt.options())
    require(len(request.models) == 1, "explore shows one model. Give -m once.")
    require_range("-T", temperature, 0)
    require_range("--seed", seed, 0)
    Filters(**filters.options())
    first = _first_input(texts or [], prompt.messages)
    require(
        os.isatty(0) and os.isatty(1) and os.isatty(2) and os.environ.get("TERM") != "dumb",
        "explore needs a terminal. In a pipe or a script, use logits, loss, attention or lens.",
    )
    transport = transport_for(models.no_worker)
    if not os.environ.get("NO_COLOR"):
        os.environ.pop("NO_COLOR", None)  # Textual would take an empty value as set

    from llmscope.cli.explorer.app import Explorer
    from llmscope.cli.explorer.dials import Dials
    from llmscope.cli.explorer.state import State

    seed = int.from_bytes(os.urandom(8)) if seed is None else seed
    app = Explorer(State(request, first, Dials(temperature, **filters.options()), seed), transport)
    app.run()
    if app.problem:
        raise Error(app.problem)
    if app.return_code == 0 and app.command:
        print(app.command)
    return 2 if app.return_code == 1 else app.return_code or 0  # Textual ends with 1 on a fault


def _first_input(texts: list[str], messages: str | None) -> Input:
    require(len(texts) < 2, "explore takes one text. Put it in quotes.")
    require(texts != ["-"], 'explore reads keys from stdin. For a file, use "$(cat FILE)".')
    source = Source(InputFlags(texts=texts or ([] if messages else [""])), messages=messages)
    records = [record for chunk in source.chunks() for record in chunk.records if not record.blank]
    require(len(records) == 1, f"explore takes one chat, and {messages} has {len(records):,}.")
    require(not records[0].problem, records[0].problem or "")
    return records[0].input
