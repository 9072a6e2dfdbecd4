"""What every command does: read the inputs, have them analysed, print the answers, and give a status."""

import math
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from llmscope.cli.destination import EXTENSIONS, Discard, chosen_fields, chosen_format, opened
from llmscope.cli.flags import OutputFlags
from llmscope.cli.inputs import Source
from llmscope.cli.printers import BarePrinter, PicturePrinter, Printer, RowPrinter
from llmscope.cli.report import Reporter, on_terminal, say
from llmscope.core.memory import claim_process
from llmscope.errors import Error
from llmscope.schema.records import Advanced, Answer, Problem
from llmscope.schema.requests import Request, require, setting
from llmscope.schema.results import Event, ModelInfo, Note, Partial
from llmscope.session import Transport, converse
from llmscope.views.formats import FORMATS, Format, meta_of
from llmscope.views.rows import Rows, rows_for

KEEP_ALIVE = 600  # seconds


def run(request: Request, source: Source, output: OutputFlags, no_worker: bool = False) -> int:
    rows = rows_for(request)
    rows.several_files = source.several_files
    rows.carry(source.columns or [])
    style, fields = _style(output, rows, source.alone), chosen_fields(output, rows.fields)
    require(
        not (output.output and source.is_read(output.output)), f"{output.output} is an input. Write to another file."
    )
    transport = _transport(no_worker or not request.models)
    source.in_parts = rows.takes_parts(drawn=style == "table")
    if style == "table":
        request.for_drawing()

    chunks = source.chunks()
    models: dict[str, ModelInfo] = {}
    answered = 0
    with opened(output.output) as stream:
        first = list(islice(chunks, 1))
        single = source.alone or [(len(chunk.records), chunk.done) for chunk in first] == [(1, 1.0)]
        if style == "table":
            printer: Printer = PicturePrinter(stream, rows, first[0].records[0] if single else None, models)
        elif style == "bare":
            printer = BarePrinter(stream, rows, source.alone)
        else:
            printer = RowPrinter(stream, rows, format_named(style, fields), lambda: meta_of(request, models.values()))
        reporter = Reporter(numbered=not single)
        try:
            events = _with_notes(converse(request, chain(first, chunks), transport), source.notes)
            answered = _print(events, printer, reporter, models)
            if not answered and reporter.failed and os.path.isfile(output.output or ""):
                raise Discard
            printer.finish()
        finally:
            reporter.clear()

    if not answered and not reporter.failed:
        reporter.say("note", "there was no text in the input.")
    for remark in printer.remarks():
        reporter.say("note", remark)
    reporter.finish()
    for finding in (findings := rows.findings()):
        reporter.say("found", finding)
    return 2 if reporter.failed else 1 if findings else 0


def draws(output: OutputFlags) -> bool:
    """Whether the output is a picture, unless the command has a bare form."""
    chosen = chosen_format(output)
    return chosen == "table" or (not chosen and output.get is None and output.output is None and os.isatty(1))


def _style(output: OutputFlags, rows: Rows[Any, Any], alone: bool) -> str:
    """A format's name, or `bare`, or `get`."""
    chosen, on_screen = chosen_format(output), draws(output)
    if output.get is not None:
        return chosen or "get"
    if rows.is_bare(alone, on_screen) and not output.format and chosen in (None, "table"):
        return "bare"
    if not chosen and os.path.splitext(output.output or "")[1]:
        raise Error(f"the extension of {output.output} names no format. Use -f, or one of {', '.join(EXTENSIONS)}.")
    return chosen or ("table" if on_screen else "tsv")


def format_named(style: str, fields: list[str]) -> Format:
    if style == "get":
        return FORMATS["tsv"](fields, header=False)
    if style in FORMATS:
        return FORMATS[style](fields)
    from llmscope.views.arrays import ARRAY_FORMATS

    require("vector" in fields, f".{style} files hold vectors, and only `embed` has those.")
    return ARRAY_FORMATS[style](fields)


def _transport(here: bool) -> Transport:
    try:
        seconds = float(setting("KEEP_ALIVE", str(KEEP_ALIVE)))
    except ValueError:
        seconds = math.nan
    require(seconds >= 0, "LLMSCOPE_KEEP_ALIVE must be a number of seconds, or 0 for no worker.")
    claim_process()
    if here or not seconds or sys.platform == "win32":
        from llmscope.worker.local import run_here

        return run_here

    def announce() -> None:
        if on_terminal():
            idle = f"{seconds / 60:g} idle minutes" if seconds >= 120 else f"{seconds:g} idle seconds"
            say("note", f"a worker now keeps models loaded, for {idle}. To end it: llmscope worker stop")

    from llmscope.worker.client import Client

    return Client(seconds, announce)


def _with_notes(events: Iterable[Event], notes: list[Note]) -> Iterator[Event]:
    """The reader adds to `notes` as it goes."""
    for event in events:
        while notes:
            yield notes.pop(0)
        yield event


def _print(events: Iterable[Event], printer: Printer, reporter: Reporter, models: dict[str, ModelInfo]) -> int:
    """Returns how many inputs were answered."""
    answered, rows, flush = 0, printer.rows, printer.stream.flush
    for event in events:
        if isinstance(event, Answer):
            if printer.terminal:
                reporter.clear()
            for model, result in event.answered:
                rows.observe(model, event.record, result)
            printer.answer(event)
            answered += bool(event.answered)
            for model, result in () if printer.draws else event.answered:
                for remark in rows.remarks(model, event.record, result):
                    flush()
                    reporter.say("note", remark)
        elif isinstance(event, ModelInfo):
            models[event.name] = event
        else:
            if isinstance(event, Partial):
                printer.partial(event)
            flush()
            if isinstance(event, Advanced):
                printer.prepare()
                reporter.progress(event)
            elif isinstance(event, Note):
                reporter.note(event)
            elif isinstance(event, Problem):
                reporter.error(event.message)
    return answered
