from typing import Literal

from msgspec import Struct, field

from llmscope.schema.requests import ModelRequest, Request, listed, require
from llmscope.schema.results import Result

Severity = Literal["low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high")
KINDS = {
    "tags": "Unicode tag characters, which spell ASCII text invisibly",
    "variation-selectors": "Variation selectors that vary nothing, each of which can hold a byte",
    "zero-width": "A run of zero-width characters, which can hold bits",
    "bidi": "Direction controls, which can show text in another order than it is read",
    "invisible": "A stray invisible character",
    "control": "A stray control character",
    "homoglyph": "A word that mixes look-alike alphabets",
    "chat-marker": "Text that spells a marker of a chat template",
    "special-token": "Text that spells one of the model's special tokens",
}


def reaches(severity: Severity, least: Severity) -> bool:
    return SEVERITIES.index(severity) >= SEVERITIES.index(least)


class Place(Struct, frozen=True, order=True):
    line: int = 1
    column: int = 1  # in code points

    def after(self, origin: "Place") -> "Place":
        """Where this is in the whole text, if it was counted from `origin`."""
        return Place(origin.line + self.line - 1, self.column + (origin.column - 1 if self.line == 1 else 0))


class Excerpt(Struct):
    """A finding among its neighbours on the line."""

    seen: str
    read: list[tuple[str, bool]]  # pieces, each with whether it is what was found, spelled out


class Finding(Struct):
    place: Place
    length: int  # code points from the first of `characters` to the last
    kind: str
    severity: Severity
    characters: str
    decoded: str | None
    tokens: int | None
    excerpt: Excerpt | None


class Scanned(Result, kw_only=True):
    """Places count from the start of the text that was sent, until `move` is called."""

    findings: list[Finding]
    end: Place  # where the next part starts

    def move(self, origin: Place) -> None:
        self.end = self.end.after(origin)
        for finding in self.findings:
            finding.place = finding.place.after(origin)


class Scan(Request, kw_only=True):
    """Find text that a person cannot see and a model can: one row for each finding.

    A `model` adds its special tokens to the search, and counts the tokens of each finding. Findings at
    or above `fail_on` are summed up in the table's `findings`.
    """

    replies = (Scanned,)

    model: str | list[str] = []
    fail_on: Severity = "medium"
    offline: bool = field(default_factory=lambda: ModelRequest().offline)
    detail: bool = False  # whether findings come with excerpts

    def check(self) -> None:
        require(all(self.models), "-m needs a model's name or a folder.")

    def for_drawing(self) -> None:
        self.detail = True

    @property
    def models(self) -> list[str]:
        return listed(self.model)
