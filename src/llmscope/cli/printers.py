"""The three ways in which answers are printed: as rows, as bare text and as a picture."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO

from llmscope.cli.destination import surface_for
from llmscope.cli.flags import OutputFlags
from llmscope.schema.records import Answer, Record
from llmscope.schema.results import ModelInfo, Partial
from llmscope.views.escapes import printable
from llmscope.views.formats import Format
from llmscope.views.rows import Columns, Rows

if TYPE_CHECKING:
    from llmscope.views.drawing.lines import Surface
    from llmscope.views.pictures import Picture

FRAME_INTERVAL = 0.1  # seconds between two drawings of a live picture


class Printer:
    draws = False

    def __init__(self, stream: BinaryIO, rows: Rows[Any, Any]) -> None:
        self.stream, self.rows = stream, rows
        self.terminal = stream.isatty()

    def prepare(self) -> None:
        """The first answer is being worked on."""

    def partial(self, event: Partial) -> None:
        pass

    def answer(self, answer: Answer[Any]) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        pass

    def remarks(self) -> list[str]:
        return []

    def _keep_aligned(self, answer: Answer[Any]) -> None:
        """Where each input has one line, one with no result has an empty line."""
        if self.rows.one_per_input and answer.record.carried is None and not answer.record.input.more:
            self.stream.write(b"\n")


class RowPrinter(Printer):
    def __init__(
        self, stream: BinaryIO, rows: Rows[Any, Any], format: Format, meta: Callable[[], dict[str, object]]
    ) -> None:
        super().__init__(stream, rows)
        self._format, self._meta = format, meta
        self._started = False

    def partial(self, event: Partial) -> None:
        for columns in self.rows.partial_columns(event):
            self._write(columns)

    def answer(self, answer: Answer[Any]) -> None:
        if self._format.header:
            for columns in self.rows.of(answer):
                self._write(columns)
            return
        for model, result in answer.results:
            for columns in self.rows.of(Answer(answer.record, [(model, result)])):
                self._write(columns)
            if result is None:
                self._keep_aligned(answer)

    def finish(self) -> None:
        for columns in self.rows.closing():
            self._write(columns)
        self._start()
        self.stream.write(self._format.end())

    def remarks(self) -> list[str]:
        return self._format.remarks()

    def _start(self) -> None:
        if not self._started:
            self._started = True
            self._send(self._format.start(self._meta()))

    def _write(self, columns: Columns) -> None:
        self._start()
        self._send(self._format.rows(columns))

    def _send(self, data: bytes) -> None:
        self.stream.write(self._format.disarmed(data) if self.terminal else data)


class BarePrinter(Printer):
    def __init__(self, stream: BinaryIO, rows: Rows[Any, Any], alone: bool) -> None:
        super().__init__(stream, rows)
        self._alone = alone
        self._line_is_open = False

    def partial(self, event: Partial) -> None:
        self._send(self.rows.bare_partial(event))

    def answer(self, answer: Answer[Any]) -> None:
        for model, result in answer.results:
            if result is not None:
                self._send(self.rows.bare(model, answer.record, result, self._alone))
            elif not self._alone:
                self._keep_aligned(answer)

    def finish(self) -> None:
        if self._line_is_open:
            self.stream.write(b"\n")

    def _send(self, data: bytes) -> None:
        if self.terminal and data:
            data = printable(data.decode(errors="backslashreplace"), keep="\n\t").encode()
            self._line_is_open = not data.endswith(b"\n")
        self.stream.write(data)


class PicturePrinter(Printer):
    draws = True

    def __init__(
        self,
        stream: BinaryIO,
        rows: Rows[Any, Any],
        output: OutputFlags,
        only: Record | None,
        models: dict[str, ModelInfo],
    ) -> None:
        super().__init__(stream, rows)
        self._output, self._only, self._models = output, only, models
        self._begun = False
        self._next_frame = 0.0

    @cached_property
    def _drawing(self) -> "tuple[Surface, Picture[Any, Any]]":
        from llmscope.views.pictures import picture_for

        surface = surface_for(self._output, self.stream, self.rows.request.analysis)
        canvas = surface.canvas._replace(alone=self._only is not None, models=self._models)
        return surface, picture_for(self.rows.request, canvas)

    def _begin(self) -> "tuple[Surface, Picture[Any, Any]]":
        surface, picture = self._drawing
        if self._only and not self._begun:
            self._begun = True
            surface.draw(picture.begin(self._only))
        return surface, picture

    def prepare(self) -> None:
        _ = self._drawing  # Rich loads while the worker computes

    def partial(self, event: Partial) -> None:
        surface, picture = self._begin()
        surface.write(picture.partial(event))
        if time.monotonic() >= self._next_frame:
            surface.redraw(picture.frame())
            self._next_frame = time.monotonic() + FRAME_INTERVAL

    def answer(self, answer: Answer[Any]) -> None:
        if answer.answered:
            surface, picture = self._begin()
            surface.draw(picture.add(answer))

    def finish(self) -> None:
        surface, picture = self._drawing
        surface.draw(picture.finish())
        surface.close()
