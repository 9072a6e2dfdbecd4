"""What is answered. An analysis gives one `Result` or `Failure` per input, with other events between."""

import math
from typing import Any

from msgspec import Struct


class Event(Struct, tag=True):
    """Anything that an analysis yields."""


class ModelInfo(Event, kw_only=True):
    """What is needed to reproduce a run. It comes before the model's first result."""

    name: str  # as typed
    source: str  # a repository, a folder or a tiktoken encoding
    commit: str | None
    vocab_size: int
    dtype: str | None = None
    device: str | None = None
    start_token: str | None = None  # the one put before each text, if any
    start_rule: str | None = None  # who decided that
    same_vocabulary: bool = True  # as every other model in the run


class Note(Event):
    """Something that the user should know. Only the first few of each kind are shown."""

    kind: str
    text: str
    input: int | None = None


class Progress(Event):
    """A step is over, and other requests may have a turn."""

    done: float  # the share of this call's work, 0 to 1


class Partial(Event):
    """Some of a result, ahead of time, for views that stream."""


class Failure(Event):
    input: int
    message: str


class Result(Event, kw_only=True):
    input: int
    unread: int = 0  # characters at the end of a document's part that belong with the next one


class Floats(Struct):
    """A float32 array that can be read without importing numpy."""

    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, array: Any) -> "Floats":
        return cls(tuple(array.shape), array.astype("float32").tobytes())

    def flat(self) -> list[float]:
        return list(memoryview(self.data).cast("f"))

    def rows(self) -> list[list[float]]:
        values, width = self.flat(), self.shape[-1]
        return [values[start : start + width] for start in range(0, len(values), width)]


class Tokens(Struct):
    ids: list[int]
    pieces: list[bytes]

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def labels(self) -> list[str]:
        return [label(piece) for piece in self.pieces]


def label(piece: bytes) -> str:
    r"""A token as text. Bytes that are only part of a character appear as `\xNN`."""
    return piece.decode("utf-8", "backslashreplace")


def in_units(nats: float, bits: bool) -> float:
    return nats / math.log(2) if bits else nats


def unit_name(bits: bool) -> str:
    return "bits" if bits else "nats"
