"""What is asked. A request checks itself when it is made, so before any model loads."""

import math
import os
from typing import Annotated, ClassVar, Literal, TypeVar, cast

import msgspec
from msgspec import Struct, field

from llmscope.errors import Error
from llmscope.schema import limits

T = TypeVar("T")
Dtype = Literal["auto", "float32", "float64", "bfloat16", "float16"]


class Message(Struct, forbid_unknown_fields=True):
    """One turn of a chat. Anything more, such as a tool call, would be lost, and so is refused."""

    role: Annotated[str, msgspec.Meta(pattern=r"\A\w+\Z")]
    content: str


class Input(Struct, omit_defaults=True):
    """One text to analyse, or one chat."""

    number: int  # from 1
    text: str = ""
    context: str | None = None
    messages: list[Message] | None = None
    # A long document travels in parts.
    offset: int = 0  # characters before this part
    more: bool = False  # another part follows


def listed(value: T | list[T]) -> list[T]:
    """An option that may be repeated, as a list."""
    return value if isinstance(value, list) else [value]


def require(condition: object, message: str) -> None:
    if not condition:
        raise Error(message)


def require_range(flag: str, value: float | None, low: float, high: float = math.inf) -> None:
    if value is not None and not (math.isfinite(value) and low <= value <= high):
        allowed = f"{low:,} or more" if high == math.inf else f"from {low:,} to {high:,}"
        raise Error(f"{flag} must be {allowed}, not {value}.")


def pick(flag: str, index: int | None, count: int) -> int | None:
    """An index from 0, where -1 is the last."""
    if index is not None and not -count <= index < count:
        raise Error(f"{flag} {index} is out of range: this model has {count}, from 0 to {count - 1}.")
    return None if index is None else index % count


def setting(name: str, default: str = "") -> str:
    return os.environ.get(f"LLMSCOPE_{name}") or default


class Request(Struct, kw_only=True):
    """The options of one analysis. The class's name, in lower case, names its analysis and its views."""

    replies: ClassVar[tuple[type, ...]] = ()  # the kinds of result that it is answered with
    # Where the inputs are needed `together`: how many there may be, and whether a bad one stops the run.
    most_together: ClassVar[int] = limits.SIMILARITY_WORDS
    all_or_nothing: ClassVar[bool] = False

    def __post_init__(self) -> None:
        try:
            msgspec.msgpack.encode(self)
        except UnicodeEncodeError as error:
            raise Error(f"the option value {error.object!a} is not valid UTF-8.") from None
        except OverflowError:
            raise Error("a number among the options is too large.") from None
        require(len(set(self.models)) == len(self.models), "the same -m is given twice.")
        self.check()

    def check(self) -> None:
        """Raise `Error` if the options make no sense."""

    def for_drawing(self) -> None:
        """Ask for whatever the picture shows beyond the rows. No number may change."""

    @property
    def together(self) -> bool:
        """Whether the analysis needs all the inputs at once."""
        return False

    @property
    def analysis(self) -> str:
        return type(self).__name__.lower()

    @property
    def models(self) -> list[str]:
        return []


class ModelRequest(Request, kw_only=True):
    model: str | list[str] = field(default_factory=lambda: setting("MODEL", "gpt2"))
    device: str = field(default_factory=lambda: setting("DEVICE", "auto"))
    dtype: Dtype = field(default_factory=lambda: cast(Dtype, setting("DTYPE", "auto")))
    offline: bool = field(default_factory=lambda: setting("OFFLINE").lower() not in ("", "0", "false", "no"))

    def check(self) -> None:
        require(self.models and all(self.models), "-m needs a model's name or a folder.")
        require(
            self.dtype in ("auto", "float32", "float64", "bfloat16", "float16"),
            f"--dtype must be auto, float32, float64, bfloat16 or float16, not {self.dtype!r}.",
        )
        kind, colon, index = self.device.partition(":")
        require(
            kind in ("auto", "cpu", "cuda", "mps", "all") and (not colon or (kind == "cuda" and index.isdecimal())),
            f"--device must be auto, cpu, cuda, cuda:N, mps or all, not {self.device!r}.",
        )

    @property
    def models(self) -> list[str]:
        return listed(self.model)


class TextRequest(ModelRequest, kw_only=True):
    """Adds how a text becomes the tokens that the model reads."""

    bos: bool | None = None  # None: as the tokenizer does it
    special: bool = False
    chat: bool = False
    system: str | None = None
    truncate: bool = False

    def check(self) -> None:
        super().check()
        require(self.chat or self.system is None, "--system goes with --chat.")


class Filters(Struct):
    """What is cut from a distribution before a token is drawn."""

    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None

    def __post_init__(self) -> None:
        require_range("--top-k", self.top_k, 1)
        require_range("--top-p", self.top_p, 0, 1)
        require_range("--min-p", self.min_p, 0, 1)

    def __bool__(self) -> bool:
        return (self.top_k, self.top_p, self.min_p) != (None, None, None)
