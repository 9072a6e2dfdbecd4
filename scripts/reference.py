"""Print the command reference, from the real command line: python scripts/reference.py > docs/commands.md"""

import inspect
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

from llmscope.cli.app import build

Flags = list[tuple[str, str]]  # how each is written, and its help
OWN = "Options"
LEAST_SHARED = 3  # commands that have the same section
INTRODUCTION = """# Commands

Every command and flag, as `llmscope COMMAND --help` gives them. `make reference` writes this page.
[Input and output](shell.md) has the rules that all commands follow."""


def commands(group: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every command under a group, by the words that call it."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{path}{name} ")
        else:
            yield path + name, command


def sections(command: Any) -> dict[str, Flags]:
    context = command.context_class(command)
    found: dict[str, Flags] = {}
    for parameter in command.params:
        if parameter.param_type_name == "option":
            found.setdefault(parameter.rich_help_panel or OWN, []).append(parameter.get_help_record(context))
    return found


def shared_sections(every: list[Any]) -> dict[str, Flags]:
    """The commonest form of each section that several commands have."""
    counts = Counter((title, tuple(flags)) for command in every for title, flags in sections(command).items())
    shared: dict[str, Flags] = {}
    for (title, flags), count in counts.most_common():
        if title != OWN and count >= LEAST_SHARED:
            shared.setdefault(title, list(flags))
    return dict(sorted(shared.items()))


def described(name: str, command: Any, shared: dict[str, Flags]) -> Iterator[str]:
    summary, *paragraphs = inspect.cleandoc(command.help).split("\n\n")
    arguments = command.collect_usage_pieces(command.context_class(command))
    yield f"## {name}"
    yield f"`{' '.join(['llmscope', name, *arguments])}`"
    yield prose(summary)
    for paragraph in paragraphs:
        examples = paragraph.removeprefix("\b\n")
        yield prose(paragraph) if examples == paragraph else f"```text\n{textwrap.dedent(examples)}\n```"

    own = [flag for flags in sections(command).values() for flag in flags]
    taken = [title for title, flags in shared.items() if set(flags) <= set(own)]
    if rest := [flag for flag in own if not any(flag in shared[title] for title in taken)]:
        yield table(rest)
    if taken:
        yield f"Shared flags: {', '.join(link(title.lower(), f'{title} flags') for title in taken)}."


def prose(text: str) -> str:
    """Help is plain text, in which Markdown would take <|endoftext|> for a tag or for table cells."""
    return re.sub(r"`[^`]*`|([<|*$\\])", lambda found: "\\" * bool(found[1]) + found[0], text)


def table(flags: Flags) -> str:
    rows = ("| `{}` | {} |".format(written.replace("|", "\\|"), prose(help)) for written, help in flags)
    return "\n".join(["| Flag | Meaning |", "|---|---|", *rows])


def link(text: str, heading: str) -> str:
    return f"[{text}](#{heading.lower().replace(' ', '-')})"


def page() -> Iterator[str]:
    every = dict(commands(build()))
    shared = shared_sections(list(every.values()))
    yield INTRODUCTION
    rows = (f"| {link(name, name)} | {prose(command.help.splitlines()[0])} |" for name, command in every.items())
    yield "\n".join(["| Command | What it does |", "|---|---|", *rows])
    yield "## Shared flags"
    for title, flags in shared.items():
        yield from (f"### {title} flags", table(flags))
    for name, command in every.items():
        yield from described(name, command, shared)


if __name__ == "__main__":
    sys.stdout.buffer.write(("\n\n".join(page()) + "\n").encode())
