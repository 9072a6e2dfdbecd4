"""The three ways in which answers are printed: as rows, as bare text and as a picture."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO

from llmscope.schema.records import Answer, Record
from llmscope.schema.results import ModelInfo, Partial
from llmscope.views.escapes import printable
from llmscope.views.formats import Format
from llmscope.views.rows import Columns, Rows

if TYPE_CHECKING:
    from llmscope.views.pictures import Picture
    from llmscope.views.terminal import Terminal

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
        self, stream: BinaryIO, rows: Rows[Any, Any], only: Record | None, models: dict[str, ModelInfo]
    ) -> None:
        super().__init__(stream, rows)
        self._only, self._models = only, models
        self._begun = False
        self._next_frame = 0.0

    @cached_property
    def _drawing(self) -> "tuple[Terminal, Picture[Any, Any]]":
        from llmscope.views.pictures import picture_for
        from llmscope.views.terminal import Terminal

        terminal = Terminal(self.stream)
        return terminal, picture_for(self.rows.request, terminal.canvas(self._only is not None, self._models))

    def _begin(self) -> "tuple[Terminal, Picture[Any, Any]]":
        terminal, picture = self._drawing
        if self._only and not self._begun:
            self._begun = True
            terminal.draw(picture.begin(self._only))
        return terminal, picture

    def prepare(self) -> None:
        _ = self._drawing  # Rich loads while the worker computes

    def partial(self, event: Partial) -> None:
        terminal, picture = self._begin()
        terminal.write(picture.partial(event))
        if terminal.can_redraw and time.monotonic() >= self._next_frame and (frame := list(picture.frame())):
            terminal.redraw(frame)
            self._next_frame = time.monotonic() + FRAME_INTERVAL

    def answer(self, answer: Answer[Any]) -> None:
        if answer.answered:
            terminal, picture = self._begin()
            terminal.draw(picture.add(answer))

    def finish(self) -> None:
        terminal, picture = self._drawing
        terminal.draw(picture.finish())
