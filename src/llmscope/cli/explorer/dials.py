"""The sampler's settings, and the stops at which keys move them."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from llmscope.schema.requests import Filters

N = TypeVar("N", int, float)
TEMPERATURES = (*(tenths / 10 for tenths in range(16)), 1.75, 2.0, 2.5, 3.0, 5.0, 10.0)
TOP_KS = (1, 2, 3, 4, 5, 7, 10, 20, 50)
TOP_PS = (*(tenths / 10 for tenths in range(1, 10)), 0.95)


class Dials(NamedTuple):
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None

    @property
    def filters(self) -> Filters:
        return Filters(self.top_k, self.top_p, self.min_p)

    def turned(self, name: str, up: bool) -> "Dials":
        """Above its last stop, a filter is off."""
        if name == "top_k":
            return self._replace(top_k=_next_stop(TOP_KS, self.top_k, up))
        if name == "top_p":
            return self._replace(top_p=_next_stop(TOP_PS, self.top_p, up))
        stop = _next_stop(TEMPERATURES, self.temperature, up)
        return self if stop is None else self._replace(temperature=stop)


def _next_stop(stops: Sequence[N], value: N | None, up: bool) -> N | None:
    now = math.inf if value is None else value
    if up:
        return min((stop for stop in stops if stop > now), default=None)
    return max((stop for stop in stops if stop < now), default=value)
