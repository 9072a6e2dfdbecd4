"""Rows of the embedding matrix, sliced straight from the checkpoint's file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from llmscope.core.checkpoint import open_shard
from llmscope.core.files import Files, embedding_names
from llmscope.core.memory import bulk_loading
from llmscope.errors import BadInput, Error


class Embeddings:
    def __init__(self, table: Any, shape: tuple[int, int]) -> None:
        self._table = table  # anything that gives numpy arrays when sliced
        self.size, self.width = shape

    def rows(self, ids: list[int]) -> NDArray[np.float32]:  # [ids, d_model]
        if max(ids) >= self.size:
            raise BadInput(f"the token with id {max(ids)} has no row: the matrix has {self.size:,}.")
        return np.concatenate([self._table[id : id + 1] for id in ids]).astype(np.float32)


def open_embeddings(files: Files) -> Embeddings:
    shards = files.shards("embedding")
    if not shards[0].endswith(".safetensors"):
        with bulk_loading():
            from llmscope.core.loading import unpickle_embeddings

        matrix = unpickle_embeddings(files)
        return Embeddings(matrix, (matrix.shape[0], matrix.shape[1]))

    tables: dict[str, Any] = {}
    for shard in shards:
        tensors = open_shard(files, shard)
        names = tensors.keys()
        # A tied matrix is stored once, and may be under the head's name.
        tied = ["lm_head.weight"] if "lm_head.weight" in names and files.config.get("tie_word_embeddings") else []
        tables |= {name: tensors.get_slice(name) for name in embedding_names(names) or tied}
    name = pick_table(files, {name: table.get_shape() for name, table in tables.items()})
    if tables[name].get_dtype() not in ("F64", "F32", "F16", "BF16"):
        raise Error(f"the embeddings of {files.name} are quantised. Use the model that it was made from.")
    if tables[name].get_dtype() == "BF16":
        import ml_dtypes  # noqa: F401 (teaches numpy bfloat16, and takes 0.4 s)
    return Embeddings(tables[name], tuple(tables[name].get_shape()))


def pick_table(files: Files, shapes: dict[str, list[int]]) -> str:
    """The token embeddings are the tallest candidate; an encoder and a decoder may share them."""
    matrices = [name for name, shape in shapes.items() if len(shape) == 2]
    if not matrices:
        raise Error(f"no embedding matrix was found in the weights of {files.name}. Is it a text model?")
    return min(matrices, key=lambda name: (-shapes[name][0], len(name), name))
