"""Text that a person cannot see and a model can.

Ordinary text is cleared in a few passes at the speed of C. A detector, with the Unicode data that it
needs, is imported only once the text is known to hold a character that could concern it.
"""

import re
from collections.abc import Iterator

from llmscope.core.hidden.markers import find_markers
from llmscope.core.hidden.suspect import Suspect
from llmscope.schema.scan import reaches

PLAIN = bytes(range(0x20, 0x7F)) + b"\t\n\r\f"
MANY = 200_000  # characters from which numpy is worth its import
# A carriage return on its own, where lines end otherwise: a terminal prints what follows over what came before.
OVERPRINT = r"\r(?=[^\r\n]{1,1000}\r?\n)(?<=[^\r\n]\r)"


def find(text: str, specials: re.Pattern[str] | None = None) -> list[Suspect]:
    """Everything suspect, in order. `specials` matches a model's special tokens."""
    return sorted(_suspects(text, specials), key=lambda suspect: suspect.start)


def hides_something(text: str) -> bool:
    """Whether `scan` would report something at medium or above that is not in plain sight."""
    return any(each.kind != "chat-marker" and reaches(each.severity, "medium") for each in _suspects(text, None))


def _suspects(text: str, specials: re.Pattern[str] | None) -> Iterator[Suspect]:
    yield from find_markers(text, specials)
    if "\r" in text and text.count("\r") != text.count("\r\n"):
        for found in re.finditer(OVERPRINT, text):
            yield Suspect("control", "low", [found.span()])
    if alphabet := _unusual_characters(text):
        from llmscope.core.hidden.homoglyphs import find_homoglyphs
        from llmscope.core.hidden.invisible import find_invisible

        yield from find_invisible(text, alphabet)
        yield from find_homoglyphs(text, alphabet)


def _unusual_characters(text: str) -> str:
    """One of each character that is not plain ASCII."""
    rest = text.encode().translate(None, PLAIN).decode()
    if len(rest) < MANY:
        return "".join(sorted(set(rest)))
    import numpy as np

    counts = np.bincount(np.frombuffer(rest.encode("utf-32-le"), "<u4"))
    return "".join(map(chr, counts.nonzero()[0].tolist()))
