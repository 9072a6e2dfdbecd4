import re
import unicodedata

from msgspec import Struct

from llmscope.schema.calc import Calculation, Vector
from llmscope.schema.requests import require, require_range
from llmscope.schema.results import Result

MOST_DRAWN = 100  # texts whose cosines a picture shows
MOST_EXAMPLES = 100_000
MOST_LABELS = 100
MOST_WEIGHTS = 2_000_000  # words × labels


def composed(text: str) -> str:
    """NFC. Sorting a run of accents costs the square of its length, so one that no language has goes in pieces."""
    return "".join(unicodedata.normalize("NFC", part) for part in re.split(r"([^\w\s]{100})", text))


class Counting(Calculation, kw_only=True):
    """How a text becomes a bag of words."""

    language: str = "en"
    keep_stop_words: bool = False
    lemmas: bool = True


class Word(Struct):
    typed: str
    lower: str
    lemma: str | None  # None for a stop word


class Bag(Result, kw_only=True):
    words: list[Word]  # only for a picture
    counts: dict[str, int]  # in the order first seen
    cosines: list[float | None] = []  # with each earlier text; None if either has no words
    earlier: list[str] = []  # those texts


class Bow(Counting, kw_only=True):
    """Each text's bag of words: lower case, stop words out, lemmas, counts.

    With `cosines`, the rows are each two texts and the cosine between their bags.
    """

    cosines: bool = False
    detail: bool = False

    def for_drawing(self) -> None:
        self.detail = True

    @property
    def together(self) -> bool:
        return self.cosines or self.detail


class Evidence(Struct):
    word: str
    count: int
    pushes: Vector  # count × weight, for each label in the order of `Classified.labels`


class Classified(Result, kw_only=True):
    labels: list[str]  # likeliest first
    probs: Vector
    logits: Vector
    bias: Vector
    evidence: list[Evidence]  # the words that tell the labels apart most come first
    unknown: list[str]  # words that no example has
    vocabulary: int

    def deciding(self, label: int) -> list[str]:
        """The words that speak most for a label, by its index."""
        ranked = sorted(self.evidence, key=lambda each: -each.pushes[label])
        return [each.word for each in ranked[:5] if each.pushes[label] > 1e-4]


class Classify(Counting, kw_only=True):
    """Each label's probability, from one layer trained on the bags of words of `examples`: (text, label) pairs."""

    examples: list[tuple[str, str]]
    top: int = 10

    def check(self) -> None:
        require_range("--top", self.top, 0)
        require(len(self.examples) <= MOST_EXAMPLES, f"classify learns from at most {MOST_EXAMPLES:,} examples.")
        labels = len({label for _, label in self.examples})
        require(
            2 <= labels <= MOST_LABELS,
            f"the examples need 2 to {MOST_LABELS} different labels, and have {labels:,}. Check the --label column.",
        )
