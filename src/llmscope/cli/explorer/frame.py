"""What stands around the views: headings, the message, the command and the keys."""

from collections.abc import Sequence

from rich.cells import chop_cells

from llmscope.cli.explorer.actions import UNFINISHED, Action
from llmscope.cli.explorer.keys import BY_NAME, KEYS, VIEWS, Key
from llmscope.cli.explorer.panes import Drawn, Target
from llmscope.cli.explorer.state import SIDES, State, View
from llmscope.views import escapes
from llmscope.views.drawing.lines import (
    ACCENT,
    FAINT,
    MARKED,
    STRONG,
    Line,
    Span,
    clipped,
    faint,
    line,
    padded,
    prose,
    width_of,
)
from llmscope.views.drawing.numbers import counted

CURRENT = f"bold underline {ACCENT}"
PROBLEM = "bold #e5484d"
COPY = line("  ", Span("c", MARKED), faint(" copy"))


def prompt_heading(state: State, editing: bool, width: int) -> Line:
    facts = [escapes.printable(state.request.models[0].rstrip("/").rpartition("/")[2])]
    if state.forecast:
        facts.append(counted(len(state.forecast.tokens), "token"))
    if branch := state.history.branch():
        facts.append("branch {} of {}".format(*branch))
    return _ruled([Span("Prompt", CURRENT if editing else STRONG)], " · ".join(facts), width)


def pane_heading(view: View, state: State, width: int, more: str) -> Drawn:
    """Where the side panes share a place, it names all three. An ellipsis says that newer numbers are on their way."""
    titles: Line = []
    targets = []
    for each in SIDES if view in SIDES and not state.all_sides else (view,):
        title, left = VIEWS[each], width_of(titles)
        go: Action = BY_NAME[title[0]].actions[title[0]]
        targets.append(Target(0, range(left, left + len(title)), go))
        titles += line(Span(title, CURRENT if each == state.view else STRONG if each == view else FAINT), "  ")
    current = state.is_current("forecast" if view == "loss" or view == "next" else view)
    return Drawn([_ruled(titles[:-1], more if current else "…", width)], targets)


def _ruled(title: Line, right: str, width: int) -> Line:
    ending = f" {right}" if right else ""
    rule = " " + "─" * (width - width_of(line(title, ending)) - 1)
    return clipped(line(title, faint((rule + ending).rstrip())), width)


def message(state: State, width: int) -> list[Line]:
    """The most pressing thing that there is to say, in a line or two."""
    reply, forecast = state.replies.get("forecast"), state.forecast
    style = ""
    if not state.opened:
        said = state.message or f"Loading {state.request.models[0]}…"
    elif reply and reply.problem:
        said, style = reply.problem, PROBLEM if state.prompt.text else ""
    elif state.linking:
        said = "Looking for the head…"
    elif state.marked is not None and forecast:
        said = f"{escapes.token(forecast.tokens.pieces[state.marked])} is marked. Select a second token and press m."
    elif state.prompt.tail:
        said = state.message or UNFINISHED
    else:
        said = state.message or next(iter(reply.notes if reply else ()), "")
    return prose(escapes.printable(said), width, style)[:3] or [[]]


def command(written: str | None, width: int, height: int) -> list[Line]:
    if written is None:
        return [[faint("No command gives this view.")]]
    room = width - 2
    parts = chop_cells(written[: 2 * room * height] + " " * width_of(COPY), room)
    lines = [line(faint("  " if nth else "$ "), part.rstrip()) for nth, part in enumerate(parts[:height])]
    last = line(lines[-1], " " * room * (len(parts) > height))  # too long, so that it gets an ellipsis
    return [*lines[:-1], padded(clipped(last, width - width_of(COPY)), width - width_of(COPY)) + COPY]


def key_list(keys: Sequence[Key], width: int) -> list[Line]:
    lines: list[Line] = [[]]
    for entry in (line(Span(key.shown, MARKED), faint(f" {key.word}")) for key in keys if key.word):
        if lines[-1] and width_of(lines[-1] + entry) + 2 > width:
            lines.append([])
        lines[-1] += line("  " if lines[-1] else "", entry)
    return lines


def help_page(width: int) -> list[Line]:
    lines = [line(Span(key.shown.rjust(9), MARKED), "  ", key.help) for key in KEYS]
    closing = "A right click on a token links it to the selected one. Any key closes this."
    return [[Span("Keys", CURRENT)], *lines, [], *prose(closing, width)]
