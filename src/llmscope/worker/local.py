"""The same calls as the worker takes, run in this process."""

import os
from collections.abc import Iterator

from llmscope.core.store import Store
from llmscope.schema.requests import Input, Request
from llmscope.schema.results import Event

_store = Store()


def run_here(request: Request, inputs: list[Input], which: int) -> Iterator[Event]:
    from llmscope.analysis.job import answer

    return answer(request, inputs, which, current_folder(), _store)


def current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # deleted under us: no relative name can be in it
        return os.devnull
