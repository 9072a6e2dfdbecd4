"""Run the jobs in jobs/, or those named, and print Markdown rows. Leave the machine otherwise idle."""

import importlib
import os
import sys
import tempfile

from harness import HERE, report, stop_worker

with tempfile.TemporaryDirectory() as runtime:
    os.environ["LLMSCOPE_RUNTIME_DIR"] = runtime
    report("Job", "Peer", "Peer's time", "llmscope", "Ratio")
    report(*["---"] * 5)
    for name in sys.argv[1:] or sorted(path.stem for path in (HERE / "jobs").glob("*.py")):
        try:
            importlib.import_module(f"jobs.{name}").run()
        finally:
            stop_worker()
