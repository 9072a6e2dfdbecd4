"""Inputs and their results as the caller holds them. These never travel to the worker."""

import re
from typing import Annotated, Generic, TypeVar

import msgspec
from msgspec import Struct

from llmscope.schema import limits
from llmscope.schema.requests import Input, Message
from llmscope.schema.results import Event, Result

R = TypeVar("R", bound=Result)
SURROGATE = re.compile("[\ud800-\udfff]")
CHUNK_INPUTS = 512  # what is sent at once: enough to sort into tight batches, little enough to hold
CHUNK_CHARACTERS = 131_072


class Record(Struct):
    """An argument, a line, a table's row or a document, whether or not it can be analysed."""

    input: Input
    place: str = ""  # how an error names it, such as "line 3"
    problem: str | None = None
    blank: bool = False
    carried: tuple[object, ...] | None = None  # a table's cells
    path: str | None = None
    given_up: bool = False  # set once no model has answered, so that the rest of a document is left unread


class Chunk(Struct):
    records: list[Record]
    done: float | None = None  # the share of all the input that has now been read, if that is known


class Answer(Event, Generic[R]):
    """Everything about one input: a result for each model, or None where there is none."""

    record: Record
    results: list[tuple[str, R | None]]

    @property
    def answered(self) -> list[tuple[str, R]]:
        return [(model, result) for model, result in self.results if result is not None]


class Problem(Event):
    """An input or a model could not be answered. The run goes on, and ends with status 2."""

    message: str


class Advanced(Event):
    """How far the whole run is."""

    inputs: float
    done: float | None


def text_record(number: int, text: str, place: str, advice: str = "") -> Record:
    """Bytes that could not be decoded are in `text` as lone surrogates."""
    record = Record(Input(number, text), place)
    if len(text) > limits.TEXT_CHARACTERS:
        record.input.text = ""
        record.problem = f"the text is longer than the limit of {limits.TEXT_CHARACTERS:,} characters. Split it."
    elif not text.isascii() and SURROGATE.search(text):
        record.input.text = ""
        record.problem = advice or "this is not valid UTF-8."
    return record


def chat_record(number: int, chat: object, place: str) -> Record:
    """`chat` is a list of messages, or an object that has one under "messages"."""
    record = Record(Input(number), place)
    if isinstance(chat, dict) and not chat.get("tools"):
        chat = chat.get("messages")
    try:
        record.input.messages = msgspec.convert(chat, Annotated[list[Message], msgspec.Meta(min_length=1)])
        msgspec.msgpack.encode(record.input)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        record.input.messages = None
        record.problem = (
            f'a chat is a list of {{"role": ..., "content": ...}}, each with just those two texts ({error}).'
        )
    return record
