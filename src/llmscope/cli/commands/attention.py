import os
import stat
import sys
from typing import Annotated, Literal

from llmscope.cli.flags import Explain, Flag, InputFlags, ModelFlags, OutputFlags, PromptFlags, Top
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.errors import Error
from llmscope.schema.attention import Attention, Habit, Unit


def command(
    inputs: InputFlags,
    models: ModelFlags,
    prompt: PromptFlags,
    output: OutputFlags,
    layer: Annotated[int | None, Flag("--layer", metavar="L", help="The layer, from 0; -1 is the last.")] = None,
    head: Annotated[
        str | None, Flag("--head", metavar="H", help="The head, from 0; -1 is the last. all: each one of the layer.")
    ] = None,
    from_: Annotated[
        str | None, Flag("--from", metavar="WORD", help="Show where this word looks. @5 names a position.")
    ] = None,
    to: Annotated[
        str | None, Flag("--to", metavar="WORD", help="Show what looks at this word. With --from, rank the heads.")
    ] = None,
    by: Annotated[Unit, Flag("--by", metavar="UNIT", help="token (the default), word, or role (in a chat).")] = "token",
    find: Annotated[
        Habit | None,
        Flag("--find", metavar="HABIT", help="Rank the heads by a habit: sink, previous, duplicate or induction."),
    ] = None,
    seed: Annotated[int, Flag("--seed", metavar="N", help="Draws the text when --find has none. Default: 0.")] = 0,
    top: Top = 10,
    explain: Explain = False,
) -> int:
    """Show which tokens each token looks at.

    \b
      llmscope attention "The cat is big, it must have eaten a lot."
      llmscope attention "The cat is big, it must have eaten a lot." --from it --to cat
      llmscope attention "The cat is big, it ate." --layer 4 --head all
      llmscope attention "The cat is big, it ate." --layer 4 --head 3 --from it --explain
      llmscope attention --find induction
      llmscope attention "Name a fruit." -m smollm2 --chat --system "Be brief." --by role

    Leaving out the layer or the head averages over it. With neither, an overview shows where to look.
    """
    request = Attention(
        layer=layer,
        head=_head(head),
        from_=from_,
        to=to,
        by=by,
        find=find,
        seed=seed,
        top=top,
        explain=explain,
        **models.options(),
        **prompt.options(),
    )
    named = inputs.texts or inputs.files or inputs.column or prompt.messages
    textless = find and not named and not _stdin_has_data()
    source = Source.nothing() if textless else Source(inputs, messages=prompt.messages)
    return run(request, source, output, models.no_worker)


def _head(word: str | None) -> int | Literal["all"] | None:
    try:
        return None if word is None else "all" if word == "all" else int(word)
    except ValueError:
        raise Error(f"--head takes a number or all, not {word!r}.") from None


def _stdin_has_data() -> bool:
    """Whether anything is piped or redirected in. It waits for a pipe's first byte or its end, and reads nothing."""
    if sys.stdin is None or stat.S_ISCHR((found := os.fstat(0)).st_mode):  # a terminal, or /dev/null
        return False
    if stat.S_ISREG(found.st_mode):
        return found.st_size > 0
    if sys.platform == "win32":
        return True
    import fcntl
    import select
    import termios

    select.select([0], [], [])
    return any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
