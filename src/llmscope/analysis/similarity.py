"""How alike are these texts' vectors?"""

from collections.abc import Generator, Iterator

import numpy as np
from msgspec.structs import replace

from llmscope.analysis.job import Job
from llmscope.analysis.neighbors import analogies
from llmscope.analysis.spaces import Reading, Space, TableSpace, open_space
from llmscope.core.geometry import Array, directions, norms
from llmscope.errors import BadInput, Error
from llmscope.schema.requests import Input
from llmscope.schema.results import Event, Floats, Progress
from llmscope.schema.similarity import LAYERED_TEXTS, Chance, Cosines, Similarity, Working

# Random tokens that take the place of each of two texts, to see what chance scores.
RANDOM_ROWS = 1_000
RANDOM_RUNS = 64  # where the model has to be run for each
RANDOM_RUN_TOKENS = 4_096  # long texts get fewer runs, so that they read about this many


def run(job: Job, request: Similarity) -> Iterator[Event]:
    if request.analogy:
        return analogies(job, request)
    if request.pairs:
        return _in_pairs(job, request)
    count = len(job.inputs)
    if count < 2:
        raise Error("similarity needs at least two words, as in: llmscope similarity hot cold")
    if request.explain and count > 2:
        raise Error("--explain works out one cosine. Give two texts, or a table with --pairs.")
    if request.layer == "all" and count > LAYERED_TEXTS:
        raise Error(f"--layer all sets at most {LAYERED_TEXTS} texts against each other. Use --pairs, or one layer.")
    if len(request.words) not in (0, 1, count):
        raise Error(f"there are {count} texts and {len(request.words)} of --word. Give one for all, or one for each.")
    return _all_against_all(job, request)


def _all_against_all(job: Job, request: Similarity) -> Iterator[Event]:
    space = open_space(job, request)
    yield space.info
    nth = {item.number: at for at, item in enumerate(job.inputs)}
    read = list(job.each(lambda item: space.read(item, nth[item.number])))
    if not read:
        return
    readings = [reading for _, reading in read]
    vectors = (yield from space.vectors(readings)).astype(np.float64)  # [text, layer, d_model]
    units = directions(vectors).swapaxes(0, 1)  # [layer, text, d_model]
    cosines = (units @ units.mT).clip(-1, 1).transpose(1, 2, 0)  # [text, text, layer]

    texts = [reading.subject.text for reading in readings]
    for row, (item, reading) in enumerate(read):
        later = slice(row + 1, None)
        result = Cosines(
            input=item.number,
            subject=reading.subject,
            others=texts[later],
            layers=space.layers,
            cosines=Floats.of(cosines[row, later]),
        )
        if request.explain and result.others:
            result.working = yield from Explainer(job, space).working(readings, vectors[:, 0])
        yield result


def _in_pairs(job: Job, request: Similarity) -> Iterator[Event]:
    space = open_space(job, request)
    yield space.info

    def read_both(item: Input) -> list[Reading]:
        if item.context is None:
            raise BadInput("a pair is two texts.")
        # An empty cell has no result and is no error, in the second column as in the first.
        texts = [item.text, item.context] if item.context.strip() else [item.text]
        return [space.read(replace(item, text=text), nth) for nth, text in enumerate(texts)]

    read = list(job.each(read_both))
    # Tables of pairs repeat their texts, and each is run once.
    distinct = {(tuple(each.ids), each.span): each for _, pair in read for each in pair}
    vectors = dict(zip(distinct, (yield from space.vectors(list(distinct.values()))), strict=True))
    explainer = Explainer(job, space)
    for item, pair in read:
        both = np.array([vectors[tuple(each.ids), each.span] for each in pair], np.float64)  # [2, layer, d_model]
        units = directions(both)
        yield Cosines(
            input=item.number,
            subject=pair[0].subject,
            others=[each.subject.text for each in pair[1:]],
            layers=space.layers,
            cosines=Floats.of((units[0] * units[1:]).sum(-1).clip(-1, 1)),
            partner=pair[1].subject if pair[1:] else None,
            working=(yield from explainer.working(pair, both[:, 0])) if request.explain and pair[1:] else None,
        )


class Explainer:
    """A cosine's parts, and its baseline: a model's vectors crowd to one side, so unrelated ones are not at 0."""

    def __init__(self, job: Job, space: Space) -> None:
        self._tokenizer, self._space = job.model.tokenizer, space
        self._last: tuple[list[list[int]], Array, Chance] | None = None  # whole texts all share one baseline

    def working(self, pair: list[Reading], vectors: Array) -> Generator[Progress, None, Working]:
        places = [each.with_token(-1).ids for each in pair]
        if self._last is None or self._last[0] != places:
            random = yield from self._random_cosines(pair, max(map(len, places)))
            low, high = np.quantile(random, [0.05, 0.95]).tolist()
            self._last = places, random, Chance(random.size, float(random.mean(dtype=np.float64)), low, high, None)
        _, random, chance = self._last
        dot, (norm_a, norm_b) = float(vectors[0] @ vectors[1]), norms(vectors).tolist()
        below = float((random < dot / norm_a / norm_b).mean()) if norm_a and norm_b else None
        return Working(Floats.of(vectors), dot, (norm_a, norm_b), replace(chance, below=below))

    def _random_cosines(self, pair: list[Reading], length: int) -> Generator[Progress, None, Array]:
        """Of each of some tokens in the first text's place, with each of as many others in the second's."""
        space, tokenizer = self._space, self._tokenizer
        count = RANDOM_ROWS if isinstance(space, TableSpace) else max(8, min(RANDOM_RUNS, RANDOM_RUN_TOKENS // length))
        size, specials = min(space.rows, tokenizer.size), set(tokenizer.specials.values())
        drawn = np.random.default_rng(0).choice(size, min(size, 2 * count), replace=False).tolist()
        ids = [id for id in drawn if id not in specials and tokenizer.lookup(id) is not None]
        vectors = yield from space.vectors([pair[at % 2].with_token(id) for at, id in enumerate(ids)])
        units = directions(vectors[:, 0])
        cosines: Array = units[::2] @ units[1::2].T
        return cosines[~np.isnan(cosines)]
