"""The entry point. Nothing slow is imported before it is known to be needed."""

import gc
import os
import sys


def main() -> None:
    gc.disable()  # there is no garbage among imports
    try:
        status = _run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    from llmscope.core.process import exit_quickly

    exit_quickly(status)  # everything is flushed


def _run(arguments: list[str]) -> int:
    import datetime  # noqa: F401 (msgspec crashes later if Ctrl-C comes while it imports this)
    import signal
    import warnings

    from llmscope.cli.report import say
    from llmscope.errors import debugging, describe

    def unwind(number: int, frame: object) -> None:
        raise SystemExit(128 + number)  # so that an unfinished output file is removed

    signal.signal(signal.SIGTERM, unwind)
    if not debugging():
        warnings.simplefilter("ignore")
    try:
        # Arguments are UTF-8 whatever the locale says.
        status = _dispatch([os.fsencode(argument).decode(errors="surrogateescape") for argument in arguments])
        if sys.stdout:
            sys.stdout.flush()
    except SystemExit as error:
        # Typer turns a closed pipe into status 1, but here 1 means that a check found something.
        status = 0 if isinstance(error.__context__, BrokenPipeError) else int(error.code or 0)
    except BrokenPipeError:
        status = 0
    except Exception as error:
        if debugging():
            sys.excepthook(type(error), error, error.__traceback__)
        say("error", describe(error))
        status = 2
    return status


def _dispatch(arguments: list[str]) -> int:
    from llmscope.cli.parsing import call, read_plainly
    from llmscope.errors import NoInput

    try:
        if plain := read_plainly(arguments):
            return call(*plain)
        from llmscope.cli.app import invoke

        return invoke(arguments)
    except NoInput:
        from llmscope.cli.app import show_usage

        return show_usage(arguments)
