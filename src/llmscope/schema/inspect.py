from msgspec import Struct, field

from llmscope.schema.calc.compute import TOKENS_PER_PARAMETER
from llmscope.schema.requests import ModelRequest, Request, listed, require
from llmscope.schema.results import Result

BYTES_PER_NUMBER = {"float64": 8, "float32": 4, "bfloat16": 2, "float16": 2}


class Parts(Struct):
    """Parameters by where they are. Each is in exactly one part."""

    embedding: int = 0
    position: int = 0
    attention: int = 0
    mlp: int = 0
    norm: int = 0
    unembedding: int = 0  # a tied one has only its bias here, if any
    other: int = 0


class Blueprint(Result, kw_only=True):
    """A model's shape. None is what the model does not have, or what its files do not say."""

    architecture: str | None
    kind: str  # decoder, encoder or encoder-decoder
    counted_from: str  # headers or config
    parts: Parts
    parameters: int
    active_parameters: int  # those that one token passes through: fewer in a mixture of experts
    layers: int | None
    heads: int | None
    kv_heads: int | None
    d_model: int | None
    d_head: int | None
    d_mlp: int | None
    experts: int | None
    active_experts: int | None
    vocab_size: int | None
    context: int | None
    positions: str | None
    norm: str | None
    tied: bool | None
    dtype: str
    weight_bytes: int
    kv_bytes_per_token: int | None

    @property
    def chinchilla_tokens(self) -> int:
        return TOKENS_PER_PARAMETER * self.parameters

    @property
    def chinchilla_flops(self) -> float:
        """Two operations for each parameter and token going forward, and four going back."""
        return 6.0 * self.active_parameters * self.chinchilla_tokens


class Inspect(Request, kw_only=True):
    """A model's shape, parameters by part, memory and training budget, with no download of weights.

    `model` may be a list, and a folder with only a config.json will do.
    """

    replies = (Blueprint,)

    model: str | list[str] = field(default_factory=lambda: ModelRequest().model)
    offline: bool = field(default_factory=lambda: ModelRequest().offline)

    def check(self) -> None:
        require(self.models and all(self.models), "-m needs a model's name or a folder.")

    @property
    def models(self) -> list[str]:
        return listed(self.model)
