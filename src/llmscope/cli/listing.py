"""Rows that come from no analysis, printed under the same output flags."""

from collections.abc import Sequence

from llmscope.cli.destination import draws, opened, row_format, surface_for
from llmscope.cli.flags import OutputFlags
from llmscope.version import __version__


def print_listing(command: str, fields: list[str], rows: Sequence[tuple[object, ...]], output: OutputFlags) -> None:
    format = row_format(output, fields) if not draws(output) else None
    with opened(output.output) as stream:
        if format is None:
            from llmscope.views.drawing.table import plain_table

            surface = surface_for(output, stream, command)
            surface.draw(plain_table(fields, rows, surface.canvas.width) if rows else ())
            surface.close()
        else:
            columns = {field: [row[at] for row in rows] for at, field in enumerate(fields)}
            data = format.start({"version": __version__, "command": command}) + format.rows(columns) + format.end()
            stream.write(format.disarmed(data) if stream.isatty() else data)
