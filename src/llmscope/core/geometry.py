"""Directions, nearest rows and principal components."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from llmscope.core.memory import total_memory
from llmscope.core.model import Model
from llmscope.errors import Error
from llmscope.schema.embed import Plane

Array = NDArray[np.floating[Any]]
BLOCK = 2_048  # rows that are read at a time


def directions(vectors: Array) -> Array:
    """Each vector scaled to length 1. One of zeros has no direction, and becomes NaN."""
    with np.errstate(invalid="ignore"):
        scaled: Array = vectors / norms(vectors)[..., None].astype(vectors.dtype)
    return scaled


def norms(vectors: Array) -> Array:
    lengths: Array = np.sqrt(np.einsum("...d,...d", vectors, vectors, dtype=np.float64))
    return lengths


def token_directions(model: Model) -> Array:
    """The embedding matrix with rows of length 1, [id, d_model]. A row that is no token's is NaN."""
    table, tokenizer = model.embeddings, model.tokenizer
    size = min(table.size, tokenizer.size)

    def load() -> Array:
        if 4 * size * table.width > total_memory() // 2:
            raise Error(f"the embedding matrix of {model.name} needs over half of the memory. Use a smaller model.")
        matrix = np.empty((size, table.width), np.float32)
        for start in range(0, size, BLOCK):
            matrix[start : start + BLOCK] = directions(table.between(start, min(size, start + BLOCK)))
        matrix[[id for id, piece in enumerate(tokenizer.vocabulary[:size]) if piece is None]] = np.nan
        return matrix

    return model.held("token directions", load, 4 * size * table.width)


def highest(cosines: Array, count: int) -> list[int]:
    """The indices of the `count` highest that are not NaN, or of all for 0. The lower index wins a tie."""
    floor = -np.inf
    if 0 < count < len(cosines):
        floor = np.nan_to_num(-np.partition(-cosines, count - 1)[count - 1], nan=-np.inf)  # NaN sorts last
    high = np.flatnonzero(cosines >= floor)
    order: list[int] = high[np.argsort(-cosines[high], kind="stable")][: count or None].tolist()
    return order


def principal_plane(vectors: Array) -> Plane:
    """PCA of [point, d_model]: the flat picture that keeps the most of their spread."""
    if len(vectors) == 1:
        return Plane([0.0], [0.0], (0.0, 0.0))
    centred = vectors - vectors.mean(0, dtype=np.float64)
    _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
    spreads[spreads < 1e-9 * spreads[0]] = 0  # rounding, as across the line through two points
    # An axis could point either way. Its largest weight is made positive, as in scikit-learn.
    xs, ys = (
        centred @ axis * np.sign(axis[np.abs(axis).argmax()]) if spread else np.zeros(len(centred))
        for axis, spread in zip(axes[:2], spreads, strict=False)
    )
    first, second = (spreads[:2] ** 2 / ((spreads**2).sum() or 1)).tolist()
    return Plane(xs.tolist(), ys.tolist(), (first, second))
