import re
from collections import Counter
from collections.abc import Iterator

from llmscope.schema.records import Answer
from llmscope.schema.scan import KINDS, SEVERITIES, Excerpt, Finding, Place, Scan, Scanned
from llmscope.views.drawing.lines import (
    ACCENT,
    FAINT,
    MARKED,
    Canvas,
    Line,
    Span,
    clipped,
    faint,
    flowed,
    line,
    padded,
    prose,
    strong,
    width_of,
)
from llmscope.views.drawing.numbers import counted
from llmscope.views.escapes import printable
from llmscope.views.pictures import Picture

SEVERITY_STYLES = {"low": FAINT, "medium": MARKED, "high": "bold #e5484d"}
REVEALED = "#1a1a1a on #f6d28b"
LABELS = ("what you see", "what the model reads")
LABEL_WIDTH = len(LABELS[1]) + 4
LONGEST_SHOWN = 600  # characters of one hidden message


class View(Picture[Scan, Scanned]):
    def __init__(self, request: Scan, canvas: Canvas) -> None:
        super().__init__(request, canvas)
        self._read = 0
        self._with_findings: set[int] = set()
        self._severities: Counter[str] = Counter()

    @property
    def spaced(self) -> bool:
        return False  # each finding ends in an empty line, and most files have none

    def draw(self, answer: Answer[Scanned]) -> Iterator[Line]:
        record = answer.record
        self._read += not record.input.more
        by_model: dict[tuple[Place, str], dict[str, Finding]] = {}
        for model, result in answer.answered:
            for finding in result.findings:
                by_model.setdefault((finding.place, finding.kind), {})[model] = finding
        for key in sorted(by_model):
            self._with_findings.add(record.input.number)
            yield from self._finding("stdin" if record.path == "-" else record.path or "", by_model[key])
            yield []

    def finish(self) -> Iterator[Line]:
        width, files = self.canvas.width, counted(self._read, "file")
        if total := self._severities.total():
            counts = [
                Span(f"{count:,} {severity}  ", SEVERITY_STYLES[severity])
                for severity in reversed(SEVERITIES)
                if (count := self._severities[severity])
            ]
            among = f"{len(self._with_findings):,} of {files}" if self._read > 1 else "1 file"
            yield from flowed([strong(f"{counted(total, 'finding')} "), Span(f"in {among}:  "), *counts], width)
            if not self.request.models:
                yield from prose("Add -m, such as -m gpt-4o, to count what they cost in tokens.", width)
        elif self._read:
            yield from prose(f"{files} read, and nothing found.", width, ACCENT)

    def _finding(self, path: str, by_model: dict[str, Finding]) -> Iterator[Line]:
        finding, width = next(iter(by_model.values())), self.canvas.width
        self._severities[finding.severity] += 1
        where = strong(f"{printable(path)}:{finding.place.line}:{finding.place.column}  ")
        severity = Span(f"{finding.severity}  ", SEVERITY_STYLES[finding.severity])
        costs = [
            faint(f"{counted(each.tokens, 'token')} in {self.name(model)}  ")
            for model, each in by_model.items()
            if each.tokens is not None
        ]
        size = faint(f"{counted(len(finding.characters), 'character')}  ")
        for spans in flowed([where, severity, Span(f"{finding.kind}  "), *(costs or [size])], width):
            yield [*spans[:-1], spans[-1]._replace(text=spans[-1].text.rstrip())]
        for explanation in prose(KINDS[finding.kind], width - 2):
            yield line("  ", explanation)
        assert finding.excerpt
        yield from _compared(finding.excerpt, width, to_the_end=finding.kind == "bidi")


def _compared(excerpt: Excerpt, width: int, to_the_end: bool) -> Iterator[Line]:
    """What follows the finding is cut to fit, unless it is wanted `to_the_end`."""
    beside = width >= 2 * LABEL_WIDTH + 10
    indent = LABEL_WIDTH if beside else 4
    room = width - indent
    # Both lose the same start, so that they line up.
    before = excerpt.read[0][0]
    kept = before[-max(1, room * 2 // 3 - 10) :]
    kept = kept if kept == before else kept.partition(" ")[2] or kept
    skip = len(before) - len(kept.lstrip())
    lead = [faint("…")] if before[:skip].strip() else []
    whole_seen = line(lead, _words(_plain(excerpt.seen[skip:])))
    seen = list(flowed(whole_seen, room)) if to_the_end else [clipped(whole_seen, room)]

    words = list(lead)
    for text, found in [(before[skip:], False), *excerpt.read[1 : None if to_the_end else -1]]:
        if len(text) > LONGEST_SHOWN:
            text = f"{text[:LONGEST_SHOWN]}… and {counted(len(text) - LONGEST_SHOWN, 'more character')}"
        shown = f"⟦{printable(text)}⟧" if found else _plain(text)
        words += [Span(shown, REVEALED)] if found and len(shown) <= room // 2 else _words(shown, REVEALED * found)
    read = list(flowed(words, room))
    if not to_the_end and (left := room - width_of(read[-1])) > 0:
        read[-1] += clipped(line(_plain(excerpt.read[-1][0])), left)

    for label, lines in zip(LABELS, (seen or [[]], read), strict=True):
        if not beside:
            yield clipped(line("  ", faint(label)), width)
        for count, spans in enumerate(lines):
            yield padded(line("  ", faint(label if beside and not count else "")), indent) + spans


def _words(text: str, style: str = "") -> Line:
    return [Span(word, style) for word in re.findall(r"\S+ ?| ", text)]


def _plain(text: str) -> str:
    return printable(re.sub(r"\s", " ", text))
