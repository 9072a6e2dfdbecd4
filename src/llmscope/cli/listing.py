"""Rows that come from no analysis, printed under the same output flags."""

from collections.abc import Sequence

from llmscope.cli.destination import chosen_fields, chosen_format, opened
from llmscope.cli.flags import OutputFlags
from llmscope.cli.run import draws, format_named
from llmscope.version import __version__


def print_listing(command: str, fields: list[str], rows: Sequence[tuple[object, ...]], output: OutputFlags) -> None:
    wanted = chosen_fields(output, fields)
    with opened(output.output) as stream:
        if draws(output):
            from llmscope.views.drawing.table import plain_table
            from llmscope.views.terminal import Terminal

            terminal = Terminal(stream)
            terminal.draw(plain_table(fields, rows, terminal.width) if rows else ())
        else:
            format = format_named(chosen_format(output) or ("tsv" if output.get is None else "get"), wanted)
            columns = {field: [row[at] for row in rows] for at, field in enumerate(fields)}
            data = format.start({"version": __version__, "command": command}) + format.rows(columns) + format.end()
            stream.write(format.disarmed(data) if stream.isatty() else data)
