"""Which vector stands for this word?"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from llmscope.analysis.job import Job
from llmscope.core.prompts import remark, spelled, word_ids
from llmscope.schema.embed import Embed, Embedding
from llmscope.schema.requests import Input
from llmscope.schema.results import Event, Floats, Tokens


def run(job: Job, request: Embed) -> Iterator[Event]:
    _ = job.model.embeddings
    yield job.describe()
    for item, (tokens, vector) in job.each(lambda item: look_up(job, item, request.exact, request.special)):
        norm = float(np.sqrt(np.square(vector, dtype=np.float64).sum()))
        yield Embedding(input=item.number, tokens=tokens, vector=Floats.of(vector), norm=norm)


def look_up(job: Job, item: Input, exact: bool, special: bool) -> tuple[Tokens, NDArray[np.float32]]:
    """A word's tokens, and the mean of their rows: [d_model]."""
    model = job.model
    ids = word_ids(model, item.text, None, exact, special)
    remark(model, job.note, item, item.text, ids, special)
    if len(ids) > 1:
        pieces = spelled(model, ids[:12]) + (" …" if len(ids) > 12 else "")
        job.note("averaged", f"{len(ids)} tokens were averaged: {pieces}", item.number)
    distinct, counts = np.unique(ids, return_counts=True)
    vector = np.average(model.embeddings.rows(distinct.tolist()), axis=0, weights=counts)
    return model.tokenizer.tokens(ids), vector.astype(np.float32)
