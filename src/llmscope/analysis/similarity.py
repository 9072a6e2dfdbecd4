"""How alike are these words' vectors?"""

from collections.abc import Iterator

import numpy as np

from llmscope.analysis.embed import look_up
from llmscope.analysis.job import Job
from llmscope.errors import Error
from llmscope.schema.results import Event, Floats
from llmscope.schema.similarity import Cosines, Similarity


def run(job: Job, request: Similarity) -> Iterator[Event]:
    if len(job.inputs) < 2:
        raise Error("similarity needs at least two words, as in: llmscope similarity hot cold")
    _ = job.model.embeddings
    yield job.describe()
    words = list(job.each(lambda item: look_up(job, item, request.exact, request.special)))
    if not words:
        return

    vectors = np.array([vector for _, (_, vector) in words], dtype=np.float64)  # [word, d_model]
    with np.errstate(invalid="ignore"):  # a zero vector has no direction
        directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = (directions @ directions.T).clip(-1, 1)  # [word, word]

    texts = [item.text for item, _ in words]
    for row, (item, (tokens, _)) in enumerate(words):
        later = slice(row + 1, None)
        yield Cosines(input=item.number, tokens=tokens, others=texts[later], cosines=Floats.of(cosines[row, later]))
