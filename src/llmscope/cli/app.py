"""The Typer app: help, completion, usage errors, and every command line that `parsing` leaves to it."""

import inspect
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib import import_module
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand, TyperGroup

from llmscope.cli.parsing import COMMANDS, Command, call, commands_in, parameters_of
from llmscope.errors import Error
from llmscope.version import __version__

OVERVIEW = """Look inside language models.

\b
  llmscope tokenize "unbelievable"
  llmscope logits "The capital of France is"
  llmscope attention "The cat is big, it must have eaten a lot."
  llmscope loss "The old man the boats." --by word

On a terminal you get a picture; in a pipe, tab-separated rows.
"""
SETTINGS: dict[str, Any] = {
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 110},
}
Caller = Callable[[Command, dict[str, Any]], Any]


class SectionedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """The command's own options first, then the shared ones by topic."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if parameter.param_type_name == "option" and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or "Options", []).append(record)
        for title, records in sorted(sections.items(), key=lambda section: section[0] != "Options"):
            with formatter.section(title):
                formatter.write_dl(records)


def _for_typer(command: Command, caller: Caller) -> Command:
    def translated(parameter: inspect.Parameter) -> inspect.Parameter:
        kind, flag = get_args(parameter.annotation)
        details = {"help": flag.help, "metavar": flag.metavar, "rich_help_panel": flag.section, "show_default": False}
        info = typer.Option(*flag.names, **details) if flag.names else typer.Argument(**details)
        return parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=Annotated[kind, info])

    def function(**values: Any) -> Any:
        return caller(command, values)

    parameters = list(map(translated, parameters_of(command)))
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    function.__doc__ = command.__doc__
    return function


def _show_version(asked: bool) -> None:
    if asked:
        print(f"llmscope {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def build(names: tuple[str, ...] = COMMANDS, caller: Caller = call) -> TyperGroup:
    app = typer.Typer(help=OVERVIEW, callback=_root, **SETTINGS)
    for name in names:
        module, commands, parent = import_module(f"llmscope.cli.commands.{name}"), commands_in(name), app
        if None not in commands:
            parent = typer.Typer(help=module.__doc__, no_args_is_help=True, **SETTINGS)
            app.add_typer(parent, name=name)
        settings = getattr(module, "CONTEXT_SETTINGS", None)
        for subcommand, command in commands.items():
            parent.command(subcommand or name, cls=SectionedCommand, context_settings=settings)(
                _for_typer(command, caller)
            )
    root = typer.main.get_command(app)
    assert isinstance(root, TyperGroup)
    return root


def invoke(arguments: list[str]) -> int:
    arguments = arguments or ["--help"]
    names = (arguments[0],) if arguments[0] in COMMANDS else COMMANDS
    try:
        return int(build(names).main(arguments, "llmscope", standalone_mode=False) or 0)
    except typer.TyperException as error:
        message, context = error.format_message(), getattr(error, "ctx", None)
        if message.startswith("Usage:"):
            typer.echo(message, err=True)
            return 2
        sentence = message if message.endswith((".", "?", ")")) else f"{message}."
        raise Error(f"{sentence} See `{context.command_path if context else 'llmscope'} --help`.") from None


def show_usage(arguments: list[str]) -> int:
    """The help of the command in `arguments`, as an error."""
    with redirect_stdout(sys.stderr):
        invoke([*arguments[: 1 if None in commands_in(arguments[0]) else 2], "--help"])
    return 2
