"""One run: all the inputs through all the models, for the command line and the Python API alike."""

from collections.abc import Callable, Generator, Iterable, Iterator

from msgspec.structs import replace

from llmscope.errors import CutShort, Error, NotCached
from llmscope.schema.records import CHUNK_CHARACTERS, CHUNK_INPUTS, Advanced, Answer, Chunk, Problem, Record
from llmscope.schema.requests import Input, Request
from llmscope.schema.results import Event, Failure, Note, Progress, Result

Transport = Callable[[Request, list[Input], int], Iterator[Event]]


def chunked(records: Iterable[Record | None], done: Callable[[], float | None] = lambda: None) -> Iterator[Chunk]:
    """Cut records into chunks by their content. A None among them says that the next is slow to come."""
    held: list[Record] = []
    size = 0
    for record in records:
        if record is not None:
            held.append(record)
            item = record.input
            size += len(item.text) + len(item.context or "") + sum(len(m.content) for m in item.messages or ())
        if held and (record is None or record.input.more or len(held) == CHUNK_INPUTS or size >= CHUNK_CHARACTERS):
            yield Chunk(held, done())
            held, size = [], 0
    if held:
        yield Chunk(held, 1.0)


def converse(request: Request, chunks: Iterable[Chunk], transport: Transport) -> Iterator[Event]:
    """An `Answer` for every record, in order, with notes, problems and progress between."""
    lanes = [Lane(request, name, transport) for name in request.models or [""]]
    inputs, before = 0, 0.0
    for chunk in _gathered(request, chunks) if request.together else chunks:
        asked = [record.input for record in chunk.records if not (record.problem or record.blank)]
        for lane in lanes:
            lane.ask(asked)
        for record in chunk.records:
            results: list[tuple[str, Result | None]] = []
            if record.problem:
                yield Problem(f"{record.place}: {record.problem}" if record.place else record.problem)
            for lane in lanes:
                result = None
                for event in () if record.problem or record.blank else lane.answer(record, len(lanes) > 1):
                    if isinstance(event, Progress):
                        share = sum(each.done for each in lanes) / len(lanes)
                        done = None if chunk.done is None else before + (chunk.done - before) * share
                        yield Advanced(inputs + share * len(chunk.records), done)
                    elif isinstance(event, Result):
                        result = event
                    else:
                        yield event
                results.append((lane.name, result))
            yield Answer(record, results)
        for lane in lanes:
            yield from lane.finish()
        inputs, before = inputs + len(chunk.records), chunk.done or 0.0
        yield Advanced(inputs, chunk.done)
        if all(lane.broken for lane in lanes):
            return


class Lane:
    """One model's calls, a chunk at a time."""

    def __init__(self, request: Request, name: str, transport: Transport) -> None:
        self.name = name
        self.done = 0.0
        self.broken = False
        self._request, self._transport = request, transport
        self._answered = False
        self._events: Iterator[Event] = iter(())
        self._asked: dict[int, Input] = {}
        self._unread: Input | None = None  # the end of a document's last part
        self._abandoned: int | None = None  # a document one of whose parts failed

    def ask(self, inputs: list[Input]) -> None:
        inputs = [item for item in inputs if item.number != self._abandoned and not self.broken]
        if inputs and self._unread and self._unread.number == inputs[0].number:
            inputs[0] = replace(inputs[0], text=self._unread.text + inputs[0].text, offset=self._unread.offset)
        self.done, self._unread, self._asked = 0.0, None, {item.number: item for item in inputs}
        self._events = self._call(inputs) if inputs else iter(())

    def answer(self, record: Record, among_others: bool) -> Iterator[Event]:
        """The events up to this record's result."""
        if self.broken or not (item := self._asked.get(record.input.number)):
            return
        try:
            for event in self._events:
                if isinstance(event, Failure):
                    self._abandoned = item.number
                    where = ", ".join(filter(None, (record.place, self.name if among_others else "")))
                    yield Problem(f"{where}: {event.message}" if where else event.message)
                    return
                if isinstance(event, Progress):
                    self.done = event.done
                yield event
                if isinstance(event, Result):
                    self._answered = True
                    cut = len(item.text) - event.unread
                    self._unread = Input(item.number, item.text[cut:], offset=item.offset + cut) if item.more else None
                    return
        except Error as error:
            # A model that cannot be had leaves the others to answer. One that fails midway spoils the run.
            if not among_others or self._answered or isinstance(error, CutShort):
                raise
            self.broken = True
            yield Problem(str(error))

    def finish(self) -> Iterator[Event]:
        return self._events

    def _call(self, inputs: list[Input]) -> Generator[Event, None, None]:
        """Whatever is missing is found before the first result, so the call can simply be made again."""
        fetched: set[tuple[str, str]] = set()
        while True:
            try:
                yield from self._transport(self._request, inputs, (self._request.models or [""]).index(self.name))
                return
            except NotCached as missing:
                try:
                    yield from self._fetch(missing, fetched)
                except Error:
                    others = [name for name in self._request.models if name != missing.model]
                    if self.name not in others or others == self._request.models:
                        raise
                    self._request = replace(self._request, model=others)  # that model's own lane reports it

    def _fetch(self, missing: NotCached, fetched: set[tuple[str, str]]) -> Iterator[Note]:
        from llmscope.core.download import download

        if (missing.model, missing.need) in fetched:
            raise Error(f"{missing}, even after downloading it. Check the repository's files.") from None
        fetched.add((missing.model, missing.need))
        for announcement in download(missing.model, missing.need, getattr(self._request, "offline", False)):
            yield Note(announcement, announcement)


def _gathered(request: Request, chunks: Iterable[Chunk]) -> list[Chunk]:
    records: list[Record] = []
    for chunk in chunks:
        records += chunk.records
        if len(records) > request.most_together:
            raise Error(f"{request.analysis} takes at most {request.most_together:,} texts at once. Give fewer.")
    if request.all_or_nothing:
        if bad := next((record for record in records if record.problem), None):
            raise Error(": ".join(filter(None, (bad.place, bad.problem))))
        if all(record.blank for record in records):
            raise Error("there was no text in the input.")
    return [Chunk(records, 1.0)]
