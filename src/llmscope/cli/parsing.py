"""From a command's signature to a call of it.

Typer reads any command line, and gives help, completion and usage errors. But importing it, and the
pydantic that it brings, takes longer than all the rest of a warm command. So a command line in the
plain forms is read here, from the same declarations, and anything else is left to Typer.
"""

import gc
import inspect
import os
import re
from collections.abc import Callable
from importlib import import_module
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from llmscope.cli import commands as package
from llmscope.cli.flags import Flag, FlagGroup

COMMANDS = tuple(
    sorted(name[:-3] for name in os.listdir(package.__path__[0]) if name[0].isalpha() and name[-3:] == ".py")
)
Command = Callable[..., int]


def commands_in(name: str) -> dict[str | None, Command]:
    """A module's subcommands by name, or its one command under None."""
    module = import_module(f"llmscope.cli.commands.{name}")
    if hasattr(module, "SUBCOMMANDS"):
        return {command.__name__: command for command in module.SUBCOMMANDS}
    return {None: module.command}


def parameters_of(command: Command) -> list[inspect.Parameter]:
    """A command's own flags, then those of its groups. Each is `Annotated[type, Flag]`."""
    groups = _groups(command)
    own = [each for name, each in inspect.signature(command).parameters.items() if name not in groups]
    return own + [each for group in groups.values() for each in inspect.signature(group).parameters.values()]


def call(command: Command, values: dict[str, Any]) -> int:
    groups = {
        name: group(**{flag: values.pop(flag) for flag in group.__struct_fields__})
        for name, group in _groups(command).items()
    }
    gc.freeze()
    gc.enable()
    return command(**groups, **values)


def _groups(command: Command) -> dict[str, type[FlagGroup]]:
    kinds = command.__annotations__.items()
    return {name: kind for name, kind in kinds if isinstance(kind, type) and issubclass(kind, FlagGroup)}


def read_plainly(arguments: list[str]) -> tuple[Command, dict[str, Any]] | None:
    """The command and its values, if the arguments are valid and only `TEXT`, `--flag` and `--flag VALUE`."""
    words = iter(arguments)
    name = next(words, "")
    commands = commands_in(name) if name in COMMANDS else {}
    command = commands.get(None) or commands.get(next(words, ""))
    if command is None:
        return None

    settings = getattr(import_module(f"llmscope.cli.commands.{name}"), "CONTEXT_SETTINGS", {})
    takes_negatives = settings.get("ignore_unknown_options", False)
    values: dict[str, Any] = {}
    spellings: dict[str | None, tuple[str, Any, bool]] = {}  # the parameter, its type, and a switch's value
    for parameter in parameters_of(command):
        kind, flag = get_args(parameter.annotation)
        assert isinstance(flag, Flag)
        if get_origin(kind) in (Union, UnionType):
            [kind] = set(get_args(kind)) - {NoneType}
        values[parameter.name] = parameter.default
        if not flag.names:
            spellings[None] = parameter.name, kind, False
        for names in flag.names:
            spellings |= {each: (parameter.name, kind, not off) for off, each in enumerate(names.split("/"))}

    given = set()
    try:
        for word in words:
            is_negative = takes_negatives and re.match(r"-([\d.]|inf$)", word)
            is_flag = word.startswith("-") and word != "-" and not is_negative
            name, kind, switch = spellings[word if is_flag else None]
            if kind is bool:
                values[name] = switch
            elif get_origin(kind) is list:
                earlier = values[name] if name in given else []
                values[name] = [*earlier, _converted(next(words) if is_flag else word, *get_args(kind))]
            elif name in given:
                return None
            else:
                values[name] = _converted(next(words) if is_flag else word, kind)
            given.add(name)
    except (KeyError, ValueError, StopIteration):
        return None
    return None if inspect.Parameter.empty in values.values() else (command, values)


def _converted(word: str, kind: Any) -> object:
    if get_origin(kind) is Literal:
        return get_args(kind)[get_args(kind).index(word)]
    if kind is not str and not word.isascii():
        raise ValueError("digits of another script")
    return kind(word)
