from typing import Literal

from msgspec import Struct

from llmscope.schema.requests import ModelRequest, TextRequest, listed, require, require_range
from llmscope.schema.results import Partial, Result, Tokens

MOST_STEPS = 10_000_000
MOST_TEXTS = 1_000_000
BYTES_AND_END = 257  # the smallest vocabulary


class Shape(Struct):
    """The size of a new model."""

    layers: int = 4
    heads: int = 4
    width: int = 128


class Begun(Partial, kw_only=True):
    """What a run is, with every default worked out. It comes before the first report."""

    parameters: int
    steps: int
    lr: float  # at its peak
    batch: int
    window: int
    vocab_size: int
    corpus_tokens: int  # that are learned from, each counted once
    held_out_tokens: int
    random_loss: float  # nats, like every loss here
    frequency_loss: float
    prompt: str  # what the samples continue
    target: Tokens | None


class Stepped(Partial):
    step: int  # from 1
    loss: float  # of its batch, before the update
    tokens: int  # learned from so far
    seconds: float  # spent on steps so far, reports aside


class Report(Partial, kw_only=True):
    step: int  # 0 is before any training
    loss: float  # the mean over the steps since the last report
    val_loss: float | None
    tokens: int
    lr: float | None  # of this step
    sample: str
    watch_prob: float | None
    watch_rank: int | None


class Descent(Struct, kw_only=True):
    """What the first step did to the weight with the steepest gradient."""

    name: str
    index: list[int]
    value: float
    gradient: float
    clipping: float  # the factor that all gradients were scaled by
    decay: float
    direction: float  # new value = value - lr * direction
    lr: float
    new_value: float
    loss_before: float
    loss_alone: float  # with only this weight moved
    loss_after: float


class Read(Result, kw_only=True):
    """An input that went into the corpus. The first input's result is `Trained` instead."""


class Trained(Result, kw_only=True):
    begun: Begun
    reports: list[Report]
    seconds: float
    descent: Descent | None


class Train(TextRequest, kw_only=True):
    """Train a small GPT from random weights, or fine-tune a copy of `model`, and `save` it in a new folder.

    The texts are one corpus. With `chat` they are lists of messages, and the assistant's turns are learned.
    There is a row for each report. `watch` and `target` follow one probability through training.
    """

    replies = (Begun, Stepped, Report, Read, Trained)
    most_together = MOST_TEXTS
    all_or_nothing = True

    model: str | list[str] = []  # never $LLMSCOPE_MODEL
    save: str | None = None
    steps: int | None = None
    lr: float | None = None
    optimizer: Literal["adamw", "sgd"] = "adamw"
    batch: int | None = None
    window: int | None = None
    seed: int = 0
    layers: int | None = None
    heads: int | None = None
    width: int | None = None
    vocab_size: int | None = None
    held_out: float | None = None
    keep_held_out: bool = False
    report_every: int | None = None
    prompt: str | None = None
    watch: str | None = None
    target: str | None = None
    exact: bool = False
    explain: bool = False

    @property
    def together(self) -> bool:
        return True

    @property
    def fine_tunes(self) -> bool:
        return bool(self.models)

    @property
    def shape(self) -> Shape:
        given = {name: getattr(self, name) for name in Shape.__struct_fields__}
        return Shape(**{name: value for name, value in given.items() if value is not None})

    def check(self) -> None:
        require(self.device != "all", "training uses one device. Name it, or leave out --device.")
        ModelRequest(model=self.model if self.fine_tunes else "new", device=self.device, dtype=self.dtype)
        require(len(listed(self.model)) < 2, "train fine-tunes one model at a time. Give -m once.")
        require(
            self.dtype in ("auto", "float32", "bfloat16"), f"train computes in float32 or bfloat16, not {self.dtype}."
        )
        require(self.chat or self.system is None, "--system goes with --messages.")
        require(not self.truncate, "train reads long texts in windows, and truncates nothing.")
        require(self.save != "", "--save needs a folder's name.")
        require_range("--steps", self.steps, 1, MOST_STEPS)
        require(self.lr is None or 0 < self.lr <= 1_000, f"--lr must be above 0 and at most 1,000, not {self.lr}.")
        require_range("--batch", self.batch, 1, 65_536)
        require_range("--window", self.window, 4, 65_536)
        require_range("--seed", self.seed, 0, 2**63 - 1)
        require_range("--held-out", self.held_out, 0, 0.5)
        require_range("--report-every", self.report_every, 1)
        require(self.save or not self.keep_held_out, "--keep-held-out writes into the --save folder. Name one.")
        require((self.watch is None) == (self.target is None), "--watch PROMPT and --target WORD go together.")
        for name in ("prompt", "watch", "target"):
            require(getattr(self, name) != "", f"--{name} needs some text.")
        self._check_shape()

    def _check_shape(self) -> None:
        sizes = {"--layers": self.layers, "--heads": self.heads, "--width": self.width, "--vocab-size": self.vocab_size}
        for flag, size in sizes.items():
            require(size is None or not self.fine_tunes, f"{flag} shapes a new model, so it cannot go with -m.")
        require_range("--layers", self.layers, 1, 256)
        require_range("--heads", self.heads, 1, 256)
        require_range("--width", self.width, 1, 16_384)
        require_range("--vocab-size", self.vocab_size, BYTES_AND_END, 262_144)
        shape = self.shape
        require(
            shape.width % shape.heads == 0,
            f"the heads share the width, so --width ({shape.width}) must be a multiple of --heads ({shape.heads}).",
        )
