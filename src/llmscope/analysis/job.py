"""What every analysis is handed, and the one way in which an analysis is run."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from llmscope.core.files import ALIASES, Files, is_model_folder
from llmscope.core.model import Model
from llmscope.core.store import Store
from llmscope.errors import BadInput, Error, NotCached
from llmscope.schema.requests import Input, ModelRequest, Request
from llmscope.schema.results import Event, Failure, ModelInfo, Note, Result

if TYPE_CHECKING:
    from llmscope.core.body import Body
    from llmscope.core.prompts import Prompter

T = TypeVar("T")


class Job:
    """Some inputs, to be answered by one of the request's models."""

    def __init__(self, request: Request, inputs: list[Input], which: int, cwd: Path, store: Store) -> None:
        self.inputs = inputs
        self.which = which  # 0 for the first -m
        self.pending: deque[Event] = deque()  # goes out ahead of the analysis's next event
        self._request, self._cwd, self._store = request, cwd, store

    def open(self, name: str) -> Model:
        if name in ALIASES and is_model_folder(self._cwd / name):
            self.note("alias", f"{name} means {ALIASES[name]}. For the folder here, use -m ./{name}.")
        options = self._request if isinstance(self._request, ModelRequest) else ModelRequest()
        return Model(name, options, self._cwd, self._store)

    @cached_property
    def model(self) -> Model:
        return self.open(self._request.models[self.which])

    @cached_property
    def peers(self) -> list[Model]:
        """The models that are being compared, less any that cannot be read."""
        peers = []
        for name in self._request.models:
            with left_to_its_own_job():
                peer = self.open(name)
                _ = peer.files, peer.tokenizer
                peers.append(peer)
        return peers

    @cached_property
    def same_vocabulary(self) -> bool:
        return len(self._request.models) == 1 or all(map(self.model.shares_vocabulary, self.peers))

    def note(self, kind: str, text: str, input: int | None = None) -> None:
        self.pending.append(Note(kind, text, input))

    def each(self, prepare: Callable[[Input], T]) -> Iterator[tuple[Input, T]]:
        """The inputs that `prepare` accepts, with what it made of them. The rest are reported."""
        for item in self.inputs:
            try:
                yield item, prepare(item)
            except BadInput as error:
                self.pending.append(Failure(item.number, str(error)))

    def describe(self, prompter: "Prompter | None" = None, network: "Body | None" = None) -> ModelInfo:
        model, source = self.model, self.model.source
        info = ModelInfo(
            name=model.name,
            source=source.repository or str(source.folder) if isinstance(source, Files) else source,
            commit=source.commit if isinstance(source, Files) else None,
            vocab_size=model.tokenizer.size,
        )
        if prompter:
            info.start_token = "".join(model.tokenizer.tokens(prompter.start).labels) or None
            info.start_rule = prompter.rule
        if network:
            info.dtype, info.device = network.dtype, "+".join(network.places)
            info.same_vocabulary = self.same_vocabulary
            if network.note:
                self.note("dtype", network.note)
        return info


@contextmanager
def left_to_its_own_job() -> Iterator[None]:
    """What is wrong with another model does not stop this one."""
    try:
        yield
    except NotCached:
        raise
    except Error:
        pass


def answer(request: Request, inputs: list[Input], which: int, cwd: str, store: Store) -> Iterator[Event]:
    """Run the request's analysis. Results and failures come out in the inputs' order."""
    job = Job(request, inputs, which, Path(cwd), store)
    waiting = deque(item.number for item in inputs)
    early: dict[int, Event] = {}

    def flush() -> Iterator[Event]:
        while job.pending:
            event = job.pending.popleft()
            if isinstance(event, Result | Failure):
                early[event.input] = event
            else:
                yield event
        while waiting and waiting[0] in early:
            yield early.pop(waiting.popleft())

    for event in import_module(f"llmscope.analysis.{request.analysis}").run(job, request):
        job.pending.append(event)
        yield from flush()
    yield from flush()
