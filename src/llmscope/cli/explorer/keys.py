"""Every key outside the editor: what it does, and how the screen lists it."""

from typing import NamedTuple

from llmscope.cli.explorer.actions import Action, Actions
from llmscope.cli.explorer.state import View
from llmscope.schema.explore import MOST_TOKENS

PAGE = 8  # rows
VIEWS: dict[View, str] = {
    "loss": "1 Loss",
    "next": "2 Next token",
    "attention": "3 Attention",
    "lens": "4 Lens",
    "neighbors": "5 Neighbours",
}


class Key(NamedTuple):
    shown: str
    word: str  # for the foot of the screen; "" for a key that is named elsewhere on it
    help: str
    actions: dict[str, Action] = {}  # by Textual's name for the key; the app itself handles the rest
    at_once: bool = False  # it need not wait for the model


def _dial(letter: str, name: str) -> dict[str, Action]:
    return {letter: lambda do: do.turn(name, up=False), letter.upper(): lambda do: do.turn(name, up=True)}


def _showing(view: View) -> Action:
    return lambda do: do.state.show(view)


KEYS = (
    Key(
        "←→",
        "token",
        "Select a token; so do home, end and a click.",
        {
            "left": lambda do: do.select(do.state.position - 1),
            "right": lambda do: do.select(do.state.position + 1),
            "home": lambda do: do.select(0),
            "end": lambda do: do.select(MOST_TOKENS),
        },
    ),
    Key(
        "↑↓",
        "pick",
        "Pick a candidate for the next token.",
        {"up": lambda do: do.scroll("next", -1), "down": lambda do: do.scroll("next", 1)},
    ),
    Key("enter", "append", "Append it; so does a click on it once it is picked.", {"enter": Actions.append}),
    Key("s", "sample", "Draw a token under the temperature and filters, and append it.", {"s": Actions.sample}),
    Key("u", "undo", "Take back a token, or a run of typing.", {"u": Actions.undo}, at_once=True),
    Key("r", "redo", "Put it back.", {"r": Actions.redo}, at_once=True),
    Key("b", "branch", "Take the next branch at the last fork.", {"b": Actions.switch_branch}, at_once=True),
    Key("m", "link", "Mark two tokens, to jump to the head that links them most.", {"m": Actions.mark}),
    Key("tT", "temp", "Lower or raise the temperature.", _dial("t", "temperature"), at_once=True),
    Key("kK", "top-k", "Lower or raise top-k; at the top it is off.", _dial("k", "top_k"), at_once=True),
    Key("pP", "top-p", "The same for top-p.", _dial("p", "top_p"), at_once=True),
    Key(
        "lL",
        "layer",
        "The layer before or after.",
        {"l": lambda do: do.step_head(-1, 0), "L": lambda do: do.step_head(1, 0)},
        at_once=True,
    ),
    Key(
        "hH",
        "head",
        "The head before or after.",
        {"h": lambda do: do.step_head(0, -1), "H": lambda do: do.step_head(0, 1)},
        at_once=True,
    ),
    Key(
        "1-5",
        "",
        "Go to a pane, and show its command.",
        {title[0]: _showing(view) for view, title in VIEWS.items()},
        at_once=True,
    ),
    Key(
        "pgup pgdn",
        "",
        "Scroll that pane; so does the wheel.",
        {
            "pageup": lambda do: do.scroll(do.state.view, -PAGE),
            "pagedown": lambda do: do.scroll(do.state.view, PAGE),
        },
    ),
    Key("c", "", "Copy the command. It is also printed when you leave."),
    Key("ctrl+r", "", "Ask the model again, after a failure."),
    Key("tab", "edit", "Into the prompt, and out again."),
    Key("?", "help", "This list."),
    Key("q", "quit", "Leave; ctrl+q works in the prompt too."),
)
EDITING_KEYS = (
    Key("tab", "to select tokens, step through heads, sample and branch", ""),
    Key("ctrl+q", "quit", ""),
)
BY_NAME = {name: key for key in KEYS for name in key.actions}
