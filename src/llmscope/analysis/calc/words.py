"""Bags of words: lower case, stop words out, lemmas, counts."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

import regex
import simplemma
from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

from llmscope.analysis.job import Job
from llmscope.schema.calc.words import MOST_DRAWN, Bag, Bow, Counting, Word, composed
from llmscope.schema.requests import require

WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*(?:(?:['’\u200c\u200d]|(?<=\d)[.,](?=\d))[\p{L}\p{N}\p{M}]+)*")
# Words that hold a sentence together. Negations and verbs other than "be" say something, and are kept.
STOP_WORDS = frozenset(
    """
    a an the this that these those  am is are was were be been being
    i me my mine myself you your yours yourself he him his himself she her hers herself it its itself
    we us our ours ourselves they them their theirs themselves who whom whose which what
    about as at by for from in into of on onto than to with  and or but so if because then there
    """.split()  # noqa: SIM905
)
CONTRACTED = regex.compile(r"(.+?)(n't|'(?:s|m|re|ve|ll|d))")
BEFORE_NOT = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}


class Bagger:
    def __init__(self, job: Job, request: Counting) -> None:
        language = self._language = request.language
        require(
            language in SUPPORTED_LANGUAGES or not request.lemmas,
            f"there are no lemmas for --language {language}. "
            f"Use --no-lemmas, or one of: {' '.join(sorted(SUPPORTED_LANGUAGES))}.",
        )
        if language != "en" and not request.keep_stop_words:
            job.note("stop", "the stop words are English, so no words are taken out.")
        self._stop_words = STOP_WORDS if language == "en" and not request.keep_stop_words else frozenset()
        self._lemmas = request.lemmas
        self._read = lru_cache(maxsize=100_000)(self._parts)

    def words(self, text: str) -> list[Word]:
        return [word for typed in WORD.findall(composed(text)) for word in self._read(typed)]

    def counts(self, text: str) -> Counter[str]:
        return Counter(word.lemma for word in self.words(text) if word.lemma)

    def _parts(self, typed: str) -> list[Word]:
        """One word, or two for the likes of "isn't", whose lemma alone would mean the opposite."""
        lower = typed.lower().replace("’", "'")
        parts = [lower]
        if self._lemmas and self._language == "en" and (found := CONTRACTED.fullmatch(lower)):
            parts = [BEFORE_NOT.get(found[1], found[1]), "not"] if found[2] == "n't" else [found[1]]
        return [Word("" if at else typed, part, self._lemma(part)) for at, part in enumerate(parts)]

    def _lemma(self, word: str) -> str | None:
        if word in self._stop_words:
            return None
        return simplemma.lemmatize(word, self._language).lower() if self._lemmas and word[0].isalpha() else word


def bow(job: Job, request: Bow) -> Iterator[Bag]:
    bagger, earlier = Bagger(job, request), Index()
    texts = [item.text for item in job.inputs]
    for nth, item in enumerate(job.inputs):
        counts = bagger.counts(item.text)
        if not counts:
            job.note("empty", "no words are left, so the bag is empty.", item.number)
        bag = Bag(input=item.number, words=bagger.words(item.text) if request.detail else [], counts=counts)
        if request.cosines or (request.detail and nth < MOST_DRAWN):
            bag.cosines, bag.earlier = earlier.add(counts), texts[:nth]
        yield bag


class Index:
    """Bags by their words, so that a dot product costs only the words that two bags share."""

    def __init__(self) -> None:
        self._holders: dict[str, list[tuple[int, int]]] = defaultdict(list)  # which bag, and the count there
        self._squares: list[int] = []  # each bag's length, squared

    def add(self, counts: Counter[str]) -> list[float | None]:
        """Returns the cosine with each bag so far."""
        dots = [0] * len(self._squares)
        for word, count in counts.items():
            for bag, theirs in self._holders[word]:
                dots[bag] += count * theirs
            self._holders[word].append((len(dots), count))
        own = sum(count**2 for count in counts.values())
        self._squares.append(own)
        pairs = zip(dots, self._squares, strict=False)
        return [dot / math.sqrt(own * other) if own and other else None for dot, other in pairs]
