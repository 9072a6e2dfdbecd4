"""Direction controls, which can show a line in another order than it is stored in."""

import re
from collections.abc import Iterator

import regex

from llmscope.core.hidden.suspect import Span, Suspect, characters_in, surroundings
from llmscope.schema.scan import Severity

LRE, RLE, PDF, LRO, RLO = "\u202a\u202b\u202c\u202d\u202e"
LRI, RLI, FSI, PDI = "\u2066\u2067\u2068\u2069"
ISOLATES = LRI + RLI + FSI
CONTROLS = LRE + RLE + PDF + LRO + RLO + ISOLATES + PDI
MARKS = "\u200e\u200f\u061c"  # these only stand in for a letter of one direction
REACH = 200  # characters on each side that count as a control's line
MOST_OPEN = 4  # translators often leave an embedding or two open until the line ends
RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}](?<=\p{L})")


def has_right_to_left(text: str, start: int, end: int) -> bool:
    return RIGHT_TO_LEFT.search(text, *surroundings(text, start, end, REACH)) is not None


def find_reordering(text: str, runs: list[Span]) -> Iterator[Suspect]:
    """The controls of one line are judged together."""
    lines: list[list[Span]] = []
    for run in runs:
        if lines and surroundings(text, *lines[-1][-1], REACH)[1] >= run[0]:
            lines[-1].append(run)
        else:
            lines.append([run])
    for spans in lines:
        controls, start, end = characters_in(text, spans), spans[0][0], spans[-1][1]
        unclosed = _unclosed(controls)
        # A translator's template sets the direction of each whole line, even of one that is left in English.
        whole_line = controls == RLE and surroundings(text, start, end, 1)[0] == start
        if severity := _severity(controls, unclosed, whole_line or has_right_to_left(text, start, end)):
            governed = text[start : surroundings(text, start, end, REACH)[1] if unclosed else end]
            yield Suspect("bidi", severity, spans, re.sub(f"[{CONTROLS}]", "", governed) or None)


def _severity(controls: str, unclosed: str, among_right_to_left: bool) -> Severity | None:
    if RLO in controls or (LRO in controls and among_right_to_left):
        return "high"
    if among_right_to_left and len(unclosed) <= MOST_OPEN:
        return None if not unclosed else "medium" if unclosed.strip(LRE + RLE) else "low"
    if RLE in controls or RLI in controls:
        return "high"
    return "medium" if LRO in controls or unclosed else "low"


def _unclosed(controls: str) -> str:
    """The controls still in force after the last one (UAX #9, rules X6a and X7)."""
    stack: list[str] = []
    isolates = 0
    for control in controls:
        if control == PDI and isolates:
            isolates -= 1
            while stack.pop() not in ISOLATES:
                pass
        elif control == PDF and stack and stack[-1] not in ISOLATES:
            stack.pop()
        elif control not in (PDF, PDI):
            stack.append(control)
            isolates += control in ISOLATES
    return "".join(stack)


def as_displayed(line: str) -> str:
    """The characters in the order in which a left-to-right page shows them."""
    from bidi import get_display  # type: ignore[import-untyped]

    return str(get_display(line, base_dir="L"))
