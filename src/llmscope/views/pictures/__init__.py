"""Results as pictures: one module per analysis, each with a class named `View`."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any, Generic, TypeVar

from llmscope.schema.records import Answer, Record
from llmscope.schema.requests import Request
from llmscope.schema.results import Partial, Result
from llmscope.views.drawing.lines import Canvas, Line
from llmscope.views.escapes import printable

Q = TypeVar("Q", bound=Request)
R = TypeVar("R", bound=Result)


class Picture(Generic[Q, R]):
    def __init__(self, request: Q, canvas: Canvas) -> None:
        self.request, self.canvas = request, canvas
        self.first = True  # nothing has been drawn yet

    def draw(self, answer: Answer[R]) -> Iterable[Line]:
        """One input, with the result of at least one model."""
        raise NotImplementedError

    def finish(self) -> Iterable[Line]:
        return ()

    def begin(self, record: Record) -> Iterable[Line]:
        """What goes above a lone input's `partial` results."""
        return ()

    def partial(self, event: Partial) -> Line:
        return []

    def frame(self) -> Iterable[Line]:
        """A live picture of the `partial` results so far. It is redrawn in place until `draw` replaces it."""
        return ()

    @property
    def spaced(self) -> bool:
        """Whether an empty line goes between inputs."""
        return True

    def add(self, answer: Answer[R]) -> Iterator[Line]:
        for count, spans in enumerate(self.draw(answer)):
            if count == 0 and self.spaced and not self.first:
                yield []
            yield spans
        self.first = False

    def name(self, model: str) -> str:
        """A model's name without its owner or folder, unless that is what tells it from the others."""
        endings = {name: name.rstrip("/").rpartition("/")[2] for name in {model, *self.request.models}}
        return printable(endings[model] if list(endings.values()).count(endings[model]) == 1 else model)


def picture_for(request: Request, canvas: Canvas) -> Picture[Any, Any]:
    picture: Picture[Any, Any] = import_module(f"llmscope.views.pictures.{request.analysis}").View(request, canvas)
    return picture
