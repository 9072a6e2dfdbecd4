"""What every command does: read the inputs, have them analysed, print the answers, and give a status."""

import math
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from llmscope.cli.destination import Discard, chosen_format, draws, opened, row_format
from llmscope.cli.flags import OutputFlags
from llmscope.cli.inputs import Source
from llmscope.cli.printers import BarePrinter, PicturePrinter, Printer, RowPrinter
from llmscope.cli.report import Reporter, on_terminal, say
from llmscope.core.process import claim_process
from llmscope.schema.records import Advanced, Answer, Problem
from llmscope.schema.requests import Request, require, setting
from llmscope.schema.results import Event, ModelInfo, Note, Partial
from llmscope.session import Transport, converse
from llmscope.views.formats import FORMATS, meta_of
from llmscope.views.rows import rows_for

KEEP_ALIVE = 600  # seconds


def run(request: Request, source: Source, output: OutputFlags, no_worker: bool = False) -> int:
    rows = rows_for(request)
    rows.several_files = source.several_files
    rows.carry(source.columns or [])
    formats = FORMATS | rows.own_formats()
    asked_for_rows = chosen_format(output, formats) or output.get is not None
    bare = not asked_for_rows and rows.is_bare(source.alone, on_screen=draws(output) and not output.output)
    drawn = draws(output) and not bare
    format = None if bare or drawn else row_format(output, rows.fields, formats)
    require(not (output.output and source.is_read(output.output)), f"{output.output} is an input. Write elsewhere.")
    transport = transport_for(no_worker or not request.models)
    source.in_parts = rows.takes_parts(drawn)
    if drawn:
        request.for_drawing()
    elif getattr(request, "explain", False) and not rows.EXPLAINS:
        source.notes.append(Note("explain", "--explain is part of the picture. To see it here, add -f table."))

    chunks = source.chunks()
    models: dict[str, ModelInfo] = {}
    with opened(output.output) as stream:
        first = list(islice(chunks, 1))
        single = source.alone or [(len(chunk.records), chunk.done) for chunk in first] == [(1, 1.0)]
        if format:
            printer: Printer = RowPrinter(stream, rows, format, lambda: meta_of(request, models.values()))
        elif drawn:
            printer = PicturePrinter(stream, rows, output, first[0].records[0] if single else None, models)
        else:
            printer = BarePrinter(stream, rows, source.alone)
        reporter = Reporter(numbered=not single)
        try:
            events = _with_notes(converse(request, chain(first, chunks), transport), source.notes)
            answered = _print(events, printer, reporter, models, to_file=bool(output.output))
        finally:
            reporter.clear()
        if not answered and rows.checks and not reporter.failed:
            reporter.error("there was no text in the input, so nothing was checked.")
        if not answered and reporter.failed and os.path.isfile(output.output or ""):
            raise Discard
        printer.finish()

    if not answered and not reporter.failed:
        reporter.say("note", "there was no text in the input.")
    for remark in printer.remarks():
        reporter.say("note", remark)
    reporter.finish()
    for finding in (findings := rows.findings()):
        reporter.say("found", finding)
    return 2 if reporter.failed else 1 if findings else 0


def transport_for(here: bool) -> Transport:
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
            say("note", f"models stay loaded for {idle}; `llmscope worker stop` ends that.")

    from llmscope.worker.client import Client

    return Client(seconds, announce)


def _with_notes(events: Iterable[Event], notes: list[Note]) -> Iterator[Event]:
    """The reader adds to `notes` as it goes."""
    for event in events:
        while notes:
            yield notes.pop(0)
        yield event


def _print(
    events: Iterable[Event], printer: Printer, reporter: Reporter, models: dict[str, ModelInfo], to_file: bool
) -> int:
    """Returns how many inputs were answered."""
    answered, rows, flush = 0, printer.rows, printer.stream.flush
    mid_line = False  # streamed text may be on the screen, where a progress line would wipe it out
    for event in events:
        if isinstance(event, Answer):
            reporter.clear()
            mid_line = False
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
                mid_line = not to_file and not isinstance(printer, RowPrinter)
                reporter.clear()
                printer.partial(event)
            flush()
            if isinstance(event, Advanced):
                printer.prepare()
                if not mid_line:
                    reporter.progress(event)
            elif isinstance(event, Note):
                reporter.note(event)
            elif isinstance(event, Problem):
                reporter.error(event.message)
    return answered
