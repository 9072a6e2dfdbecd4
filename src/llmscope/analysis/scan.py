"""What does this text hold that a person cannot see and a model can?"""

from collections.abc import Iterator

from llmscope.analysis.job import Job
from llmscope.core import hidden
from llmscope.core.hidden.suspect import Suspect, characters_in
from llmscope.core.tokenizer import Tokenizer
from llmscope.errors import BadInput
from llmscope.schema import limits
from llmscope.schema.requests import Input
from llmscope.schema.results import Event
from llmscope.schema.scan import Finding, Place, Scan, Scanned

# A long document comes in parts. So that a cut changes nothing, this many characters on each side of
# what a part reports serve only as context. No detector looks as far.
OVERLAP = 2_000


def run(job: Job, request: Scan) -> Iterator[Event]:
    tokenizer = job.model.tokenizer if request.models else None
    if tokenizer:
        yield job.describe()
    for _, result in job.each(lambda item: _scan(item, tokenizer, request.detail)):
        yield result


def _scan(item: Input, tokenizer: Tokenizer | None, detail: bool) -> Scanned:
    text = item.text
    suspects = hidden.find(text, tokenizer.special_pattern if tokenizer else None)
    first = OVERLAP if item.offset else 0
    last = _stop(suspects, len(text) - OVERLAP) if item.more else len(text)
    if item.more and last <= OVERLAP:
        if len(text) > limits.TEXT_CHARACTERS:
            raise BadInput(f"hidden characters run on for more than {limits.TEXT_CHARACTERS:,} characters.")
        return Scanned(input=item.number, unread=len(text), findings=[], end=Place())

    findings, place, at = [], Place(), 0
    for suspect in suspects:
        if first < suspect.end <= last:
            place, at = _place(text, at, suspect.start).after(place), suspect.start
            findings.append(_finding(text, suspect, place, tokenizer, detail))
    if not item.more:
        return Scanned(input=item.number, findings=findings, end=place)
    cut = last - OVERLAP
    return Scanned(input=item.number, unread=len(text) - cut, findings=findings, end=_place(text, 0, cut))


def _stop(suspects: list[Suspect], last: int) -> int:
    """The last place up to `last` that is not inside a suspect."""
    for suspect in reversed(suspects):
        if suspect.start < last < suspect.end:
            last = suspect.start
    return last


def _place(text: str, start: int, end: int) -> Place:
    """Where `end` is, counted from `start`. A line ends in LF, CR LF or CR."""
    breaks, last_break = text.count("\n", start, end), text.rfind("\n", start, end)
    if text.find("\r", start, end) >= 0:
        breaks += text.count("\r", start, end) - text.count("\r\n", start, end + 1)
        last_break = max(last_break, text.rfind("\r", start, end))
    return Place(1 + breaks, end - max(last_break, start - 1))


def _finding(text: str, suspect: Suspect, place: Place, tokenizer: Tokenizer | None, detail: bool) -> Finding:
    characters = characters_in(text, suspect.spans)
    tokens = len(tokenizer.ids(characters, special=True, continuing=True)) if tokenizer else None
    length = suspect.end - suspect.start
    finding = Finding(place, length, suspect.kind, suspect.severity, characters, suspect.decoded, tokens, None)
    if detail:
        from llmscope.core.hidden.excerpts import excerpt

        finding.excerpt = excerpt(text, suspect)
    return finding
