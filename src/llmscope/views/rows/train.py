from collections.abc import Iterator

from msgspec.structs import asdict

from llmscope.schema.records import Record
from llmscope.schema.results import Partial
from llmscope.schema.train import Begun, Read, Report, Train, Trained
from llmscope.views import training
from llmscope.views.rows import Columns, Rows

WATCHED = ("watch_prob", "watch_rank")


class View(Rows[Train, Trained | Read]):
    LEAD = ()
    NAMES = ("step", "loss", "val_loss", "tokens", *WATCHED, "lr", "random_loss", "frequency_loss", "sample")

    def __init__(self, request: Train) -> None:
        super().__init__(request)
        self._begun: Begun | None = None
        self._written = 0  # reports

    def own_fields(self) -> list[str]:
        return [name for name in self.NAMES if self.request.watch or name not in WATCHED]

    @property
    def summarises(self) -> bool:
        return True

    def partial_columns(self, event: Partial) -> Iterator[Columns]:
        if isinstance(event, Begun):
            self._begun = event
        elif isinstance(event, Report) and self._begun:
            self._written += 1
            yield _row(self._begun, event)

    def columns(self, model: str, record: Record, result: Trained | Read) -> Iterator[Columns]:
        if isinstance(result, Trained):
            yield from (_row(result.begun, report) for report in result.reports[self._written :])

    def remarks(self, model: str, record: Record, result: Trained | Read) -> Iterator[str]:
        if isinstance(result, Trained):
            if result.begun.target:
                yield f"--target is {' '.join(map(repr, result.begun.target.labels))}."
            if result.descent:
                yield training.descent_in_words(result.descent)
            yield f"{training.speed(result.reports[-1].tokens, result.seconds)}."
            yield f"{': '.join(training.diet(result))}."
            yield from training.advice(result)
            yield from training.outcome(result, self.request)


def _row(begun: Begun, report: Report) -> Columns:
    return asdict(report) | {"random_loss": begun.random_loss, "frequency_loss": begun.frequency_loss}
