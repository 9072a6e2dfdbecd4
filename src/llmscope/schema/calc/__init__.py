"""The textbook's steps on typed numbers: a request and a result for each, by topic."""

from collections.abc import Iterable

from llmscope.errors import Error
from llmscope.schema.requests import Request, require
from llmscope.schema.results import Result

Vector = list[float]
Matrix = list[Vector]  # by row

LARGEST = 1e50  # so that no product of a few numbers overflows
MOST_NUMBERS = 1_000_000


class Calculation(Request, tag_field="calculation", tag=str.lower):
    @property
    def analysis(self) -> str:
        return "calc"


class Worked(Result, kw_only=True):
    """The answer to a question that is all in its request."""

    input: int = 1


def require_numbers(name: str, values: Iterable[float]) -> None:
    values = list(values)
    require(values, f"{name} needs at least one number.")
    require(len(values) <= MOST_NUMBERS, f"{name} takes at most {MOST_NUMBERS:,} numbers.")
    for value in values:
        if not abs(value) <= LARGEST:
            raise Error(f"{name} takes numbers from -{LARGEST:g} to {LARGEST:g}, not {value}.")


def require_matrix(name: str, rows: Matrix, width: int | None = None, reason: str = "as the first has") -> None:
    """Every row is `width` long, or else as long as the first."""
    require_numbers(name, (value for row in rows for value in row))
    width = width or len(rows[0])
    for at, row in enumerate(rows, 1):
        require(len(row) == width, f"{name}: vector {at} has length {len(row)}, but needs {width}, {reason}.")


def one_each(name: str, values: float | Vector, count: int, noun: str) -> Vector:
    """An option that is one number for all, or a number for each."""
    values = values if isinstance(values, list) else [values]
    require_numbers(name, values)
    require(len(values) in (1, count), f"{name} needs one number, or one for each {noun} ({count}), not {len(values)}.")
    return values if len(values) == count else values * count
