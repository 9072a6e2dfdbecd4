"""The counts that BPE learns from, kept up to date so that a merge costs only the places where it applies."""

import heapq
from array import array
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise

from llmscope.schema.bpe import Pair

NONE = ""  # the symbol between words, and in a place that has been merged into the one before it


class Pairs:
    """The different words in a row, a place for each character, and a linked list of the symbols that remain.

    All occurrences of a pair arise at once, from left to right, when the newer of its symbols is made. After
    that it can only become rarer and be first seen later. So a pair's entry in the queue is never too
    modest, and it is enough to correct the entry when it comes to the front.
    """

    def __init__(self, words: dict[str, int]) -> None:
        shared: dict[str, str] = {}  # one object for each character
        self._symbols = symbols = [NONE]
        self._weights = weights = [0]  # how often the word at each place occurs
        for word, count in words.items():
            symbols += map(shared.setdefault, word, word)
            symbols.append(NONE)
            weights += [count] * (len(word) + 1)
        self.alphabet = sorted(shared)
        self.tokens = sum(len(word) * count for word, count in words.items())
        self._starts = array("i", accumulate((len(word) + 1 for word in words), initial=1))
        self._before = array("i", range(-1, len(symbols) - 1))  # the next symbol is at `place + len(symbol)`
        self._counts: dict[tuple[str, str], int] = {}
        self._places: dict[tuple[str, str], array[int]] = {}  # last first; some no longer hold the pair
        self._queue: list[tuple[int, int, tuple[str, str]]] = []  # -count, first place, pair

        found = _no_places()
        for place, pair in enumerate(pairwise(symbols)):
            found[pair].append(place)
        self._enter(found)

    def best(self) -> Pair | None:
        """The most frequent pair. Of several, the one that comes first in the corpus."""
        while self._queue:
            pair = self._queue[0][2]
            if not (count := self._counts[pair]):
                heapq.heappop(self._queue)
                del self._counts[pair], self._places[pair]
                continue
            places = self._places[pair]
            while not self._holds(places[-1], *pair):
                places.pop()
            if (entry := (-count, places[-1], pair)) == self._queue[0]:
                return Pair(*pair, count)
            heapq.heapreplace(self._queue, entry)
        return None

    def merge_best(self) -> tuple[Pair, Pair | None] | None:
        """Merge the best pair everywhere, from left to right. Returns it, and the pair that it beat."""
        if (best := self.best()) is None:
            return None
        heapq.heappop(self._queue)
        runner_up = self.best()
        left, right, token = best.left, best.right, best.left + best.right
        symbols, weights, before, counts = self._symbols, self._weights, self._before, self._counts
        merged = []
        for place in reversed(self._places.pop((left, right))):
            if not self._holds(place, left, right):
                continue
            weight, after = weights[place], place + len(token)
            # A neighbour that is `token` has been dealt with: it was `right` when its turn came.
            if (previous := symbols[before[place]]) and previous != token:
                counts[previous, left] -= weight
            if following := symbols[after]:
                counts[right, following] -= weight
            symbols[place], symbols[place + len(left)], before[after] = token, NONE, place
            self.tokens -= weight
            merged.append(place)
        del counts[left, right]

        found = _no_places()
        for place in merged:
            if (previous := symbols[before[place]]) != token:
                found[previous, token].append(before[place])
            found[token, symbols[place + len(token)]].append(place)
        self._enter(found)
        return best, runner_up

    def cut(self, word: int) -> Iterator[str]:
        """The symbols that a word now has, by its index."""
        return filter(None, self._symbols[self._starts[word] : self._starts[word + 1]])

    def _holds(self, place: int, left: str, right: str) -> bool:
        return self._symbols[place] == left and self._symbols[place + len(left)] == right

    def _enter(self, found: "dict[tuple[str, str], array[int]]") -> None:
        for pair, places in found.items():
            if NONE not in pair:
                self._counts[pair] = count = sum(map(self._weights.__getitem__, places))
                heapq.heappush(self._queue, (-count, places[0], pair))
                places.reverse()
                self._places[pair] = places


def _no_places() -> "dict[tuple[str, str], array[int]]":
    return defaultdict(partial(array, "i"))
