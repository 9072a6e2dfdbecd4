"""What a detector finds."""

import re

from msgspec import Struct

from llmscope.schema.scan import Severity

Span = tuple[int, int]


class Suspect(Struct):
    kind: str
    severity: Severity
    spans: list[Span]  # in order, on one line; ordinary text may lie between them
    decoded: str | None = None

    @property
    def start(self) -> int:
        return self.spans[0][0]

    @property
    def end(self) -> int:
        return self.spans[-1][1]


def characters_in(text: str, spans: list[Span]) -> str:
    return "".join([text[start:end] for start, end in spans])


def surroundings(text: str, start: int, end: int, reach: int) -> Span:
    """The span widened by up to `reach` characters on each side, within its line."""
    first, last = max(0, start - reach), min(len(text), end + reach)
    first = max(first, text.rfind("\n", first, start) + 1, text.rfind("\r", first, start) + 1)
    return first, min((at for ending in "\n\r" if (at := text.find(ending, end, last)) >= 0), default=last)


def any_of(characters: str) -> str:
    """A class for `re`, which runs through a text several times faster than `regex` does with properties."""
    return f"[{re.escape(characters)}]"
