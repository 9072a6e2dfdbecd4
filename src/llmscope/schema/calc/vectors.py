from typing import Literal

from msgspec import Struct

from llmscope.schema.calc import LARGEST, Calculation, Matrix, Vector, Worked, require_matrix
from llmscope.schema.requests import require, require_range

PositionKind = Literal["sinusoidal", "rope"]
MOST_VECTORS = 100
MOST_POSITIONS = {"sinusoidal": 1_024, "rope": 256}  # RoPE has a row for every pair
MOST_WIDTH = 1_024


class Angle(Struct):
    a: int  # which vectors, from 1
    b: int
    dot: float
    cosine: float
    degrees: float


class Angles(Worked):
    pairs: list[Angle]


class Cosine(Calculation):
    """The cosine and the angle between each two of `vectors`."""

    vectors: Matrix

    def check(self) -> None:
        require(2 <= len(self.vectors) <= MOST_VECTORS, f"cosine takes 2 to {MOST_VECTORS} vectors, as in 1,2,3 2,4,5.")
        require_matrix("cosine", self.vectors)
        for at, vector in enumerate(self.vectors, 1):
            require(any(vector), f"vector {at} is all zeros, so it has no direction and no cosine.")


class Look(Struct):
    """One query against every key."""

    position: int
    dots: Vector
    scores: list[float | None]  # None where the mask hides the key
    weights: Vector
    output: Vector


class Looks(Worked):
    scale: float
    queries: list[Look]


class Attention(Calculation):
    """softmax(Q Kᵀ / √d) V, with a vector for each position. Fewer queries than keys are the last positions."""

    query: Matrix
    key: Matrix
    value: Matrix
    scale: bool = True
    causal: bool = True

    def check(self) -> None:
        queries, keys, values = len(self.query), len(self.key), len(self.value)
        require(max(queries, keys) <= MOST_VECTORS, f"attention here takes at most {MOST_VECTORS} positions.")
        require_matrix("--query", self.query)
        require_matrix("--key", self.key, len(self.query[0]), "as the queries have")
        require_matrix("--value", self.value)
        require(values == keys, f"each key needs a value, but --key has {keys} and --value {values}.")
        require(
            queries <= keys or not self.causal,
            f"the causal mask needs a key for each of the {queries} queries. Add keys, or use --no-causal.",
        )


class Encodings(Worked):
    vectors: Matrix  # [position, dimension]: what is added, or for RoPE the turned query
    speeds: Vector  # radians a position, for each pair of dimensions
    scores: Matrix = []  # RoPE: [query's position, key's position]


class Positions(Calculation):
    """Sinusoidal position vectors; or, for `kind="rope"`, one query's score with one key at every two positions.

    `query` and `key` are all ones unless they are given. `width` is their length, else 32.
    """

    kind: PositionKind = "sinusoidal"
    length: int = 16
    width: int | None = None
    base: float = 10_000.0
    query: Vector | None = None
    key: Vector | None = None

    def check(self) -> None:
        require_range("--length", self.length, 1, MOST_POSITIONS[self.kind])
        require_range("--width", self.dimensions, 2, MOST_WIDTH)
        require(self.dimensions % 2 == 0, f"dimensions come in pairs, so the width cannot be {self.dimensions}.")
        require_range("--base", self.base, 1, LARGEST)
        for flag, vector in (("--query", self.query), ("--key", self.key)):
            if vector is not None:
                require(self.kind == "rope", f"{flag} goes with --kind rope.")
                require_matrix(flag, [vector], self.dimensions, "the width")

    @property
    def dimensions(self) -> int:
        return len(self.query or self.key or ()) or 32 if self.width is None else self.width
