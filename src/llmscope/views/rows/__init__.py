"""Results as flat rows: one module per analysis, each with a class named `View`."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from llmscope.schema.records import Answer, Record
from llmscope.schema.requests import Request
from llmscope.schema.results import Partial, Result

if TYPE_CHECKING:
    from llmscope.views.formats import Format

Q = TypeVar("Q", bound=Request)
R = TypeVar("R", bound=Result)

# Some rows, by field. A list is a column. Anything else is the same in every row, so a cell with
# several values is a tuple. A field that is left out is null.
Columns = dict[str, Any]


def spread(values: list[Any], columns: Columns) -> list[list[Any]]:
    """Each of `values` as a full column, as long as the rows of `columns`."""
    count = next((len(value) for value in columns.values() if isinstance(value, list)), 1)
    return [value if isinstance(value, list) else [value] * count for value in values]


class Rows(Generic[Q, R]):
    LEAD: ClassVar[tuple[str, ...]] = ("input", "model")
    NAMES: ClassVar[tuple[str, ...]] = ()  # every field of every mode
    EXPLAINS: ClassVar[bool] = True  # the rows hold the working that --explain shows

    def __init__(self, request: Q) -> None:
        self.request = request
        self.carried: list[str] = []
        self.several_files = False

    def own_fields(self) -> list[str]:
        """The fields of this request's mode, in order."""
        return list(self.NAMES)

    def columns(self, model: str, record: Record, result: R) -> Iterable[Columns]:
        """One result's rows. `input`, `model`, `text`, `path` and a table's cells are added to them."""
        raise NotImplementedError

    def closing(self) -> Iterable[Columns]:
        """Rows that follow the last result."""
        return ()

    @property
    def checks(self) -> bool:
        """Whether the user asked for a check, which must not pass for lack of anything to check."""
        return False

    def findings(self) -> list[str]:
        """What a check that the user asked for has found. Any makes the exit status 1."""
        return []

    def remarks(self, model: str, record: Record, result: R) -> Iterable[str]:
        """What a picture shows and the rows cannot; it goes to stderr."""
        return ()

    def observe(self, model: str, record: Record, result: R) -> None:
        """Sees every result, whether it is then drawn or written."""

    @property
    def one_per_input(self) -> bool:
        return False

    @property
    def summarises(self) -> bool:
        """Whether the rows are about the inputs together, so that none belongs to a single one."""
        return False

    def own_formats(self) -> "dict[str, type[Format]]":
        """Formats that only these rows can be written in, by their name, which is also their extension."""
        return {}

    def partial_columns(self, event: Partial) -> Iterable[Columns]:
        """Rows that are written as they come, ahead of the result."""
        return ()

    def takes_parts(self, drawn: bool) -> bool:
        """Whether a long document's results can be put together from those of its parts."""
        return False

    def is_bare(self, alone: bool, on_screen: bool) -> bool:
        """Whether the default output is plain text. `alone`: there is just one input."""
        return False

    def bare(self, model: str, record: Record, result: R, alone: bool) -> bytes:
        raise NotImplementedError

    def bare_partial(self, event: Partial) -> bytes:
        return b""

    def carry(self, columns: list[str]) -> None:
        """Put a table's columns after the command's own, renaming those that would clash in any mode."""
        taken = {*self.LEAD, *self.NAMES}
        self.carried = []
        for name in () if self.summarises else columns:
            renamed = name
            while renamed in taken or (renamed != name and renamed in columns):
                renamed = f"in_{renamed}"
            self.carried.append(renamed)
            taken.add(renamed)

    @property
    def fields(self) -> list[str]:
        return [*self.LEAD, *self.own_fields(), *self.carried]

    def of(self, answer: Answer[R]) -> Iterator[Columns]:
        record = answer.record
        shared: Columns = {"input": record.input.number, "path": record.path}
        shared["text"] = None if record.input.messages else record.input.text
        shared.update(zip(self.carried, record.carried or (), strict=False))
        for model, result in answer.results:
            blocks = [] if result is None else self.columns(model, record, result)
            empty = True
            for columns in blocks:
                empty = empty and any(value == [] for value in columns.values())
                yield shared | {"model": model} | columns
            if empty and record.carried is not None and not self.summarises:
                yield shared | {"model": model}  # a table's row is never lost


def rows_for(request: Request) -> Rows[Any, Any]:
    rows: Rows[Any, Any] = import_module(f"llmscope.views.rows.{request.analysis}").View(request)
    return rows
