from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from llmscope.schema.requests import Input, Request, require, require_range
from llmscope.schema.results import Result

MOST_MERGES = 200_000
MOST_CHARACTERS = 20_000_000  # in the different words, each counted once; and again in the learned tokens


class Tally(Input):
    """A corpus as all that BPE needs of it: how often each word occurs, in the order first seen."""

    words: dict[str, int] = {}

    @classmethod
    def of(cls, inputs: Iterable[Input]) -> "Tally":
        """A word is what lies between white space. Only one part of a document is held at a time."""
        words: Counter[str] = Counter()
        unfinished, unmeasured = "", 0
        for item in inputs:
            text = unfinished + item.text
            found = text.split()
            unfinished = found.pop() if item.more and found and not text[-1].isspace() else ""
            words.update(found)
            if (unmeasured := unmeasured + len(text)) > MOST_CHARACTERS // 4:
                _require_room(words, unfinished)
                unmeasured = 0
        _require_room(words, unfinished)
        return cls(1, words=words)


def _require_room(words: Iterable[str], unfinished: str) -> None:
    require(
        sum(map(len, words)) + len(unfinished) <= MOST_CHARACTERS,
        f"the corpus's different words have more than {MOST_CHARACTERS:,} characters in all. Learn from a part of it.",
    )


class Pair(Struct):
    left: str
    right: str
    count: int  # places in the corpus where the two are adjacent


class Step(Struct):
    pair: Pair
    runner_up: Pair | None
    words: list[list[str]]  # every word after this merge, if the corpus is small


class Word(Struct):
    tokens: list[str]  # after the last merge
    count: int


class Vocabulary(Struct, kw_only=True):
    steps: list[Step]
    shown: list[Word]  # every word of a small corpus, else the commonest
    words: int
    different_words: int
    alphabet: int  # different characters
    characters: int  # in the words, which is how many tokens they were at first
    tokens: int  # how many they are now


class Learned(Result, kw_only=True):
    vocabulary: Vocabulary | None = None  # the first input's result has it, for all the inputs


class Bpe(Request, kw_only=True):
    """Learn a vocabulary from the texts, all taken as one corpus: a row for each of `merges` merges.

    `save` names a new folder for a tokenizer that `tokenize` and the tokenizers library load.
    """

    replies = (Learned,)

    merges: int = 10
    save: str | None = None

    def check(self) -> None:
        require_range("--merges", self.merges, 0, MOST_MERGES)
        require(self.save != "", "--save needs a folder.")

    @property
    def together(self) -> bool:
        return True
