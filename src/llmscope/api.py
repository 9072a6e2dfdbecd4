"""The analyses as Python functions. They run in the caller's process, and keep models loaded between calls."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter, Signature, signature
from typing import Any, Concatenate, ParamSpec

import msgspec

from llmscope.errors import Error
from llmscope.schema.attention import Attention
from llmscope.schema.attribute import Attribute
from llmscope.schema.bpe import Bpe
from llmscope.schema.embed import Embed
from llmscope.schema.generate import Generate
from llmscope.schema.inspect import Inspect
from llmscope.schema.lens import Lens
from llmscope.schema.logits import Logits
from llmscope.schema.loss import Loss
from llmscope.schema.records import Answer, Problem, Record, chat_record, text_record
from llmscope.schema.requests import Request, TextRequest
from llmscope.schema.results import ModelInfo, Note
from llmscope.schema.scan import Scan
from llmscope.schema.similarity import Similarity
from llmscope.schema.tokenize import Tokenize
from llmscope.schema.train import Train
from llmscope.session import chunked, converse
from llmscope.views.formats import as_dicts, meta_of
from llmscope.views.rows import rows_for
from llmscope.worker.local import run_here

P = ParamSpec("P")
Chat = Sequence[Mapping[str, str]]
Texts = str | Iterable[str | Chat | Sequence[str]]
_one_at_a_time = threading.Lock()  # a step puts hooks on a network that all threads share


class Table(list[dict[str, Any]]):
    """Rows, ready for `pandas.DataFrame`.

    `meta` is what reproduces the run, `notes` is what the command would have said on stderr, and
    `findings` is what a check such as `max_rate` found.
    """

    meta: dict[str, object]
    notes: list[str]
    findings: list[str]


def function_for(kind: Callable[P, Request]) -> Callable[Concatenate[Texts, P], Table]:
    """A request's fields are its function's keyword arguments."""

    def function(texts: Texts, /, *arguments: P.args, **options: P.kwargs) -> Table:
        try:
            plain = msgspec.to_builtins(options, enc_hook=_plain)
            signature(kind).bind(*arguments, **plain)
            request: Request = msgspec.convert(plain, kind)
        except msgspec.ValidationError as error:
            raise Error(str(error).replace("`$.", "`")) from None
        if isinstance(texts, Mapping) or hasattr(texts, "columns"):  # iterating would give the columns' names
            raise Error(f"give texts, not a {type(texts).__name__}. For a table, pass one of its columns.")
        with _one_at_a_time:
            return _run(request, [texts] if isinstance(texts, str) else texts)

    texts = Parameter("texts", Parameter.POSITIONAL_ONLY)
    function.__signature__ = Signature([texts, *signature(kind).parameters.values()])  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = kind.__name__.lower()
    function.__doc__ = kind.__doc__
    return function


def textless_function(kind: Callable[P, Request]) -> Callable[P, Table]:
    """The same for a request that reads no text."""
    on_texts: Callable[..., Table] = function_for(kind)

    def function(*arguments: P.args, **options: P.kwargs) -> Table:
        return on_texts("", **signature(kind).bind(*arguments, **options).arguments)

    function.__signature__ = signature(kind)  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = on_texts.__name__
    function.__doc__ = kind.__doc__
    return function


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # numpy and pandas
        return value.tolist()
    raise TypeError(f"an option cannot be a {type(value).__name__}")


def _record(request: Request, number: int, text: str | Chat | Sequence[str]) -> Record:
    place = f"text {number}"
    if isinstance(text, str):
        return text_record(number, str(text), place)
    if isinstance(request, Similarity) and request.pairs:
        match text:
            case [str(first), str(second)]:
                record = text_record(number, first, place)
                record.input.context, record.problem = second, record.problem or text_record(0, second, "").problem
                return record
        raise Error(f"{place} is not a pair of strings.")
    if not (isinstance(text, Sequence) and isinstance(request, TextRequest) and request.chat):
        raise Error(f"{place} is a {type(text).__name__}. Give strings, or lists of messages with chat=True.")
    return chat_record(number, text, place)


def _run(request: Request, texts: Iterable[str | Chat | Sequence[str]]) -> Table:
    rows, table = rows_for(request), Table()
    models: dict[str, ModelInfo] = {}
    notes: dict[str, None] = {}
    records = (_record(request, number, text) for number, text in enumerate(texts, 1))
    for event in converse(request, chunked(records), run_here):
        if isinstance(event, Problem):
            raise Error(event.message)
        if isinstance(event, ModelInfo):
            models[event.name] = event
        elif isinstance(event, Note):
            notes[event.text if event.input is None else f"text {event.input}: {event.text}"] = None
        elif isinstance(event, Answer):
            for model, result in event.answered:
                rows.observe(model, event.record, result)
                notes |= dict.fromkeys(rows.remarks(model, event.record, result))
            for columns in rows.of(event):
                table += as_dicts(rows.fields, columns)
    if rows.checks and not models:
        raise Error("there was no text, so nothing was checked.")
    for columns in rows.closing():
        table += as_dicts(rows.fields, columns)
    for field in [field for field, value in table[0].items() if isinstance(value, tuple)] if table else ():
        for row in table:
            row[field] = list(row[field])
    table.meta, table.notes, table.findings = meta_of(request, models.values()), list(notes), rows.findings()
    return table


tokenize = function_for(Tokenize)
bpe = function_for(Bpe)
scan = function_for(Scan)
embed = function_for(Embed)
similarity = function_for(Similarity)
attention = function_for(Attention)
logits = function_for(Logits)
generate = function_for(Generate)
loss = function_for(Loss)
lens = function_for(Lens)
attribute = function_for(Attribute)
inspect = textless_function(Inspect)
train = function_for(Train)
