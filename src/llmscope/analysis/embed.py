"""Which vector stands for this word, text or position?"""

from collections.abc import Iterator

import numpy as np

from llmscope.analysis.job import Job
from llmscope.analysis.neighbors import Query, nearest
from llmscope.analysis.spaces import open_space, undamaged
from llmscope.core.embeddings import position_vectors
from llmscope.core.geometry import norms, principal_plane
from llmscope.errors import Error
from llmscope.schema.embed import Embed, Embedding, Point, Positions
from llmscope.schema.results import Event, Floats
from llmscope.schema.vectors import Term


def run(job: Job, request: Embed) -> Iterator[Event]:
    if request.positions:
        yield from _positions(job, request)
        return
    if request.plot and len(job.inputs) < 2:
        raise Error("--plot needs at least two texts, as in: llmscope embed cat dog car truck --plot")
    # A sentence vector is in a space of its own, where the tokens' rows mean nothing.
    space = open_space(job, request, static=request.neighbors)
    yield space.info

    read = list(job.each(lambda item: space.read(item, item.number - 1)))
    if not read:
        return
    vectors = (yield from space.vectors([reading for _, reading in read]))[:, 0]  # [text, d_model]
    [layer] = space.layers
    texts = [(item.number, reading.subject) for item, reading in read]

    if request.neighbors:
        queries = [Query(n, [Term(1, subject)], vector) for (n, subject), vector in zip(texts, vectors, strict=True)]
        yield from nearest(job, queries, request.top, layer)
    elif request.plot:
        plane = principal_plane(vectors)
        for (number, subject), x, y in zip(texts, plane.xs, plane.ys, strict=True):
            yield Point(input=number, subject=subject, layer=layer, x=x, y=y, shares=plane.shares)
    else:
        for (number, subject), vector, norm in zip(texts, vectors, norms(vectors).tolist(), strict=True):
            yield Embedding(input=number, subject=subject, layer=layer, vector=Floats.of(vector), norm=norm)


def _positions(job: Job, request: Embed) -> Iterator[Event]:
    if len(job.inputs) > 1 or job.inputs[0].text:
        raise Error("--positions shows the same vectors for every text. Give none.")
    vectors = undamaged(position_vectors(job.model), job.model.name)  # [position, d_model]
    yield job.describe()
    yield Positions(
        input=job.inputs[0].number,
        vectors=Floats.of(vectors),
        norms=norms(vectors).tolist(),
        busiest=np.argsort(-vectors.var(0), kind="stable").tolist(),
        plane=principal_plane(vectors) if request.plot else None,
    )
