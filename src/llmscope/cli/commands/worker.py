"""See or stop the background process that keeps models loaded."""

from llmscope.cli.destination import draws
from llmscope.cli.flags import OutputFlags
from llmscope.cli.listing import print_listing
from llmscope.cli.report import say
from llmscope.worker.client import ask_all
from llmscope.worker.protocol import Status, Stop


def status(output: OutputFlags) -> int:
    """List the running workers, of any version.

    \b
      llmscope worker status
      llmscope worker status --get pid,memory

    Rows have memory in bytes and time_left in seconds; a busy worker has no time_left.
    """
    rows: list[tuple[object, ...]] = []
    for report in ask_all(Status()):
        memory: object = report.memory
        left: object = report.time_left
        if draws(output):
            memory = f"{report.memory / 1e6:,.0f} MB"
            left = "busy" if report.time_left is None else f"{report.time_left:,.0f} s"
        rows.append((report.pid, tuple(report.models), memory, left, report.requests, report.version))
    if not rows:
        say("note", "no worker is running.")
    print_listing("worker", ["pid", "models", "memory", "time_left", "requests", "version"], rows, output)
    return 0


def stop() -> int:
    """Stop every worker now. A command that is using one fails.

    \b
      llmscope worker stop
    """
    stopped = [str(report.pid) for report in ask_all(Stop())]
    say("note", f"stopped worker {', '.join(stopped)}." if stopped else "no worker is running.")
    return 0


SUBCOMMANDS = (status, stop)
