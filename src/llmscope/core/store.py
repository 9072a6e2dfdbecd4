"""What stays loaded between calls."""

import gc
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
TOKENIZER_BYTES = 100_000_000  # a generous guess; they take 30 to 150 MB


class Held(NamedTuple):
    name: str
    stamp: Hashable
    size: int  # bytes
    value: Any


class Store:
    """Tokenizers and networks. The least recently used go when they would pass half of the memory."""

    def __init__(self, budget: int | None = None) -> None:
        self._budget = budget
        self._held: dict[Hashable, Held] = {}  # least recently used first

    def get(self, key: Hashable, stamp: Hashable, name: str, size: int, load: Callable[[], T]) -> T:
        """What is held under `key`, loaded again if its files no longer have the same `stamp`."""
        if key in self._held and self._held[key].stamp == stamp:
            self._held[key] = self._held.pop(key)
        else:
            self._make_room(name, size, stale=key)
            self._held[key] = Held(name, stamp, size, load())
        value: T = self._held[key].value
        return value

    def names(self) -> list[str]:
        return list(dict.fromkeys(held.name for held in list(self._held.values())))

    def _make_room(self, name: str, needed: int, stale: Hashable) -> None:
        count = len(self._held)
        self._held.pop(stale, None)
        if self._held and self._budget is None:
            from llmscope.core.memory import total_memory

            self._budget = total_memory() // 2
        for key, owner, size in [(key, held.name, held.size) for key, held in self._held.items()]:
            # A network that is over the budget by itself and its own tokenizer would forever drive each other out.
            belongs = owner == name and min(size, needed) <= TOKENIZER_BYTES
            if not belongs and needed + sum(each.size for each in self._held.values()) > (self._budget or 0):
                del self._held[key]
        if len(self._held) < count:
            gc.unfreeze()  # a network is full of cycles, and may have been frozen when it was loaded
            gc.collect()
            if "torch" in sys.modules:
                sys.modules["torch"].cuda.empty_cache()
