"""A finding in its line, twice: as it looks, and with what is hidden spelled out."""

import regex

from llmscope.core.hidden.direction import REACH, as_displayed
from llmscope.core.hidden.invisible import UNSEEN
from llmscope.core.hidden.suspect import Span, Suspect, surroundings
from llmscope.schema.scan import Excerpt

CONTEXT = 40  # characters on each side
MOST_SPANS = 40
MOST_NAMED = 4  # characters of a run
HIDDEN = regex.compile(UNSEEN)
NAMES = dict(zip("\u202a\u202b\u202c\u202d\u202e", ["LRE", "RLE", "PDF", "LRO", "RLO"], strict=True))
NAMES |= dict(zip("\u2066\u2067\u2068\u2069", ["LRI", "RLI", "FSI", "PDI"], strict=True))


def excerpt(text: str, suspect: Suspect) -> Excerpt:
    spelled = _spelled(text, suspect)[:MOST_SPANS]
    reordered = suspect.kind == "bidi"
    reach = REACH if reordered else CONTEXT  # the far end of a reordered line can come first
    first, last = surroundings(text, suspect.start, spelled[-1][0][1], reach)
    read, at = [], first
    for (start, end), spelling in spelled:
        read += [(HIDDEN.sub("", text[at:start]), False), (spelling, True)]
        at = end
    read.append((HIDDEN.sub("", text[at:last]), False))
    seen = as_displayed(text[first:last]) if reordered else text[first:last]
    return Excerpt(HIDDEN.sub("", seen), read)


def _spelled(text: str, suspect: Suspect) -> list[tuple[Span, str]]:
    spans, decoded = suspect.spans, suspect.decoded
    if decoded and suspect.kind == "homoglyph":
        places = [at for at, twin in enumerate(decoded, suspect.start) if text[at] != twin]
        return [((at, at + 1), f"{text[at]} {_named(text[at])}") for at in places]
    if decoded and suspect.kind != "bidi":
        return [(spans[0], decoded)]  # a message that is spread out is put together where it starts
    return [((start, end), _named(text[start:end])) for start, end in spans]


def _named(run: str) -> str:
    names = [NAMES.get(char, f"U+{ord(char):04X}") for char in run[:MOST_NAMED]]
    if len(run) > 1 and not run.strip(run[0]):
        return f"{names[0]} × {len(run):,}"
    return " ".join(names) + (f" and {len(run) - MOST_NAMED:,} more" if len(run) > MOST_NAMED else "")
