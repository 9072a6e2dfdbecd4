from collections import Counter
from collections.abc import Iterator

from llmscope.schema.records import Answer, Record
from llmscope.schema.scan import Place, Scan, Scanned, reaches
from llmscope.views.drawing.numbers import counted
from llmscope.views.formats import Format
from llmscope.views.rows import Columns, Rows
from llmscope.views.sarif import Sarif


class View(Rows[Scan, Scanned]):
    NAMES = ("path", "line", "column", "kind", "severity", "codepoints", "decoded", "tokens")

    def __init__(self, request: Scan) -> None:
        super().__init__(request)
        self._origins: dict[str, Place] = {}  # by model: where the document's next part starts
        self._failing: Counter[str] = Counter()  # by model
        self._unread: list[tuple[str, str]] = []

    def takes_parts(self, drawn: bool) -> bool:
        return True

    def observe(self, model: str, record: Record, result: Scanned) -> None:
        if record.input.offset:
            result.move(self._origins[model])
        self._origins[model] = result.end
        self._failing[model] += sum(reaches(finding.severity, self.request.fail_on) for finding in result.findings)

    def findings(self) -> list[str]:
        count = max(self._failing.values(), default=0)
        return [f"{counted(count, 'finding')} at or above {self.request.fail_on}."] if count else []

    def of(self, answer: Answer[Scanned]) -> Iterator[Columns]:
        record = answer.record
        for model, result in answer.results:
            if result is None and not record.input.more:
                self._unread.append((record.path or "-", record.problem or f"not scanned{model and ' with '}{model}."))
        return super().of(answer)

    def columns(self, model: str, record: Record, result: Scanned) -> Iterator[Columns]:
        if findings := result.findings:
            yield {
                "model": model or None,
                "line": [finding.place.line for finding in findings],
                "column": [finding.place.column for finding in findings],
                "kind": [finding.kind for finding in findings],
                "severity": [finding.severity for finding in findings],
                "codepoints": [" ".join([f"U+{ord(char):04X}" for char in each.characters]) for each in findings],
                "decoded": [finding.decoded for finding in findings],
                "tokens": [finding.tokens for finding in findings],
                "length": [finding.length for finding in findings],  # not a field: SARIF's regions need it
            }

    def own_formats(self) -> dict[str, type[Format]]:
        class OfThisRun(Sarif):
            unread = self._unread

        return {"sarif": OfThisRun}
