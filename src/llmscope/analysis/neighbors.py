"""Which tokens lie nearest to a vector, or to a sum of words?"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from llmscope.analysis.job import Job
from llmscope.analysis.spaces import TableSpace
from llmscope.core.geometry import Array, directions, highest, token_directions
from llmscope.errors import BadInput, Error
from llmscope.schema.requests import Input
from llmscope.schema.results import Event, Failure, Progress
from llmscope.schema.vectors import Nearest, Term, VectorRequest

QUERIES = 64  # vectors that are set against the whole matrix at once
SPACED_SIGN = re.compile(r"(?:^|\s)([-+−])(?:\s|$)")
SIGN = re.compile(r"([-+−])")


class Query(NamedTuple):
    input: int
    terms: list[Term]
    vector: Array  # [d_model]


def nearest(job: Job, queries: list[Query], top: int, layer: int | None = None) -> Iterator[Event]:
    """A word's own tokens would head its list, so they are left out. After a layer, they have to earn their place."""
    matrix = token_directions(job.model)  # [id, d_model]
    for start in range(0, len(queries), QUERIES):
        block = queries[start : start + QUERIES]
        if len(block[0].vector) != matrix.shape[1]:
            raise Error(f"the blocks of {job.model.name} are not as wide as its embeddings. Leave out --layer.")
        if start:
            yield Progress(start / len(queries))
        all_cosines = directions(np.array([query.vector for query in block], np.float32)) @ matrix.T  # [query, id]
        for query, cosines in zip(block, all_cosines, strict=True):
            if not query.vector.any():
                yield Failure(query.input, "the vector is all zeros, so no token is nearer to it than another.")
                continue
            if layer is None:
                cosines[[id for term in query.terms for id in term.subject.tokens.ids]] = np.nan
            ids = highest(cosines, top)
            yield Nearest(
                input=query.input,
                terms=query.terms,
                tokens=job.model.tokenizer.tokens(ids),
                cosines=cosines[ids].clip(-1, 1).tolist(),
                layer=layer,
            )


def analogies(job: Job, request: VectorRequest) -> Iterator[Event]:
    table = TableSpace(job, request)
    yield table.info

    def add_up(item: Input) -> Query:
        terms = [Term(sign, table.read(replace(item, text=word)).subject) for sign, word in signed_words(item.text)]
        vectors = [term.sign * table.mean(term.subject.tokens.ids) for term in terms]
        return Query(item.number, terms, np.sum(vectors, axis=0, dtype=np.float64))

    yield from nearest(job, [query for _, query in job.each(add_up)], request.top)


def signed_words(text: str) -> list[tuple[int, str]]:
    """Where signs have spaces around them, only those count, so that `e-mail` is one word."""
    first, *rest = (SPACED_SIGN if SPACED_SIGN.search(text) else SIGN).split(text)
    terms = [("+", first)] * bool(first.strip()) + list(zip(rest[::2], rest[1::2], strict=True))
    if len(terms) < 2 or not all(word.strip() for _, word in terms):
        raise BadInput('an analogy is one text of words joined by + and -, such as "king - man + woman".')
    return [(1 if sign == "+" else -1, word.strip()) for sign, word in terms]
