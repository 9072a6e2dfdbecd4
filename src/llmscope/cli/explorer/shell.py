"""The shell command that gives the numbers of the current view."""

import shlex

from llmscope.cli.explorer.state import LENS_TOKENS, State
from llmscope.schema.explore import NEIGHBORS, Explore
from llmscope.schema.requests import setting
from llmscope.schema.vectors import Nearest
from llmscope.views.escapes import printable

LISTED = 10  # what `logits` lists unless it is told otherwise
_NAMED = {"\n": r"\n", "\t": r"\t", "\\": r"\\"}


def command_for(state: State, last_rank: int = LISTED) -> str | None:
    """None if no command can be given the view's tokens. `last_rank` is that of the lowest candidate on screen."""
    request, text = state.request, state.prompt.text
    if state.view == "neighbors":
        nearest = state.result("neighbors", Nearest)
        if not (nearest and state.opened and state.is_current("neighbors") and nearest.terms[0].subject.text):
            return None
        subject = nearest.terms[0].subject
        special = ["--special"] * (subject.tokens.ids[0] in state.opened.specials)
        return _command(["embed", "--neighbors", "--exact", "-n", NEIGHBORS, *special], request, subject.text)
    if state.prompt.tail or not state.forecast or (state.view == "loss" and not text):
        return None

    words: list[object]
    if state.view == "loss":
        words = ["loss", "--by", "token"]
    elif state.view == "lens":
        words = ["lens", "--position", state.position, "-n", LENS_TOKENS]
    elif state.view == "attention":
        if not state.gaze:
            return None
        layer = state.gaze.layers[state.layer].layer
        words = ["attention", "--layer", layer, "--head", state.head, "--from", f"@{state.position}"]
    else:
        dials = state.dials
        flags = {
            "-T": None if dials.temperature == 1 else dials.temperature,
            "--top-k": dials.top_k,
            "--top-p": dials.top_p,
            "--min-p": dials.min_p,
            "-n": None if last_rank == LISTED else last_rank,
        }
        words = ["logits", *(word for pair in flags.items() if pair[1] is not None for word in pair)]
    switches = {"--bos": request.bos, "--no-bos": request.bos is False, "--special": request.special}
    switches["--truncate"] = request.truncate
    return _command([*words, *(flag for flag, on in switches.items() if on)], request, text)


def quoted(word: str) -> str:
    """One line with nothing invisible in it. bash, zsh and ksh read $'…'."""
    if printable(word) == word:
        # "it's" reads better than 'it'"'"'s'.
        return f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)
    return f"$'{_escaped(word)}'"


def _command(words: list[object], request: Explore, text: str) -> str:
    """The text comes last, so that the flags stay in view however long it is."""
    for flag, value, usual in (
        ("-m", request.models[0], "gpt2"),
        ("--device", request.device, "auto"),
        ("--dtype", request.dtype, "auto"),
    ):
        if value != usual or setting("MODEL" if flag == "-m" else flag[2:].upper(), usual) != usual:
            words = [*words, flag, value]
    start = " ".join(["llmscope", *(quoted(str(word)) for word in words)])
    if text == "-" or "\0" in text:  # as an argument, one means stdin and the other is impossible
        ending = "\r\n" if text.endswith("\r") else "\n"  # --whole takes it off again
        return f"printf -- '{_escaped(text + ending).replace('%', '%%')}' | {start} --whole"
    return f"{start} {'-- ' * text.startswith('-')}{quoted(text)}"


def _escaped(text: str) -> str:
    def escape(char: str) -> str:
        plain = char not in "'!" and printable(char) == char
        return _NAMED.get(char) or (char if plain else "".join(f"\\{byte:03o}" for byte in char.encode()))

    return "".join(map(escape, text))
