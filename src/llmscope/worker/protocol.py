"""Messages between a command and the worker: a 4-byte length, then msgpack.

The worker answers a `Call` with `Accepted`, then with lists of events, the last ending in `End` or `Fault`.
`Status`, `Stop` and `Report` must keep their meaning in every version, so that any can manage any other.
"""

import socket
from functools import cache
from importlib import import_module
from io import BufferedIOBase
from typing import Any, TypeVar, Union

from msgspec import Raw, Struct, msgpack

from llmscope.schema.requests import Input, Request
from llmscope.schema.results import Event, Failure, ModelInfo, Note, Progress

T = TypeVar("T")
LONGEST_CALL = 1 << 28  # bytes
LONGEST_REPLY = 1 << 31


class Call(Struct, tag=True):
    analysis: str
    request: Raw
    inputs: list[Input]
    which: int
    cwd: bytes
    keep_alive: float


class Status(Struct, tag=True):
    pass


class Stop(Struct, tag=True):
    pass


class Accepted(Struct):
    pid: int


class Report(Struct):
    pid: int
    version: str = ""
    models: list[str] = []
    memory: int = 0  # bytes resident
    requests: int = 0  # under way
    time_left: float | None = None  # seconds until it leaves; None during work


class End(Event):
    pass


class Fault(Event):
    message: str
    traceback: str
    missing: tuple[str, str] | None = None  # a model, and the part of it to download


ASKS = msgpack.Decoder(Call | Status | Stop)


def request_of(call: Call) -> Request:
    """Only a request type of this package can be named, and with it only its own analysis."""
    if not call.analysis.isidentifier():
        raise ValueError("not the name of an analysis")
    kind = getattr(import_module(f"llmscope.schema.{call.analysis}"), call.analysis.capitalize())
    if not issubclass(kind, Request):
        raise ValueError("not the name of an analysis")
    request: Request = msgpack.decode(call.request, type=kind)
    return request


@cache
def replies_to(kind: type[Request]) -> "msgpack.Decoder[list[Event]]":
    events: Any = Union[ModelInfo, Note, Progress, Failure, End, Fault, *kind.replies]
    return msgpack.Decoder(list[events])


def send(connection: socket.socket, message: object) -> None:
    data = msgpack.encode(message)
    connection.sendall(len(data).to_bytes(4) + data)


def receive(stream: BufferedIOBase, decoder: "msgpack.Decoder[T]", limit: int = LONGEST_REPLY) -> T:
    """Raises EOFError if the other side has gone, and ValueError if it talks nonsense."""
    header = stream.read(4)
    length = int.from_bytes(header)
    if length > limit:
        raise ValueError("the message is too long")
    data = stream.read(length)
    if len(header) < 4 or len(data) < length:
        raise EOFError
    return decoder.decode(data)
