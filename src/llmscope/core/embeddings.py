"""Rows of the token and position matrices, sliced straight from the checkpoint's file."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from llmscope.core.checkpoint import open_shard
from llmscope.core.files import Files, embedding_names
from llmscope.core.process import bulk_loading
from llmscope.errors import BadInput, Error

if TYPE_CHECKING:
    from llmscope.core.model import Model

POSITION_NAME = re.compile(r"(^|\.)(wpe|position_embeddings?|embed_positions|positions_embed|pos_emb)\.weight$")
NOT_TEXT = re.compile("vision|visual|image|audio")


class Embeddings:
    def __init__(self, table: Any, shape: tuple[int, int]) -> None:
        self._table = table  # anything that gives numpy arrays when sliced
        self.size, self.width = shape

    def rows(self, ids: list[int]) -> NDArray[np.float32]:  # [ids, d_model]
        if max(ids) >= self.size:
            raise BadInput(f"the token with id {max(ids)} has no row: the matrix has {self.size:,}.")
        return np.concatenate([self._table[id : id + 1] for id in ids]).astype(np.float32)

    def between(self, start: int, stop: int) -> NDArray[np.float32]:  # [stop - start, d_model]
        return np.asarray(self._table[start:stop], np.float32)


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
    return _sliced(files, tables[pick_table(files, {name: table.get_shape() for name, table in tables.items()})])


def _sliced(files: Files, table: Any) -> Embeddings:
    if table.get_dtype() not in ("F64", "F32", "F16", "BF16"):
        raise Error(f"the embeddings of {files.name} are quantised. Use the model that it was made from.")
    if table.get_dtype() == "BF16":
        import ml_dtypes  # noqa: F401 (teaches numpy bfloat16, and takes 0.4 s)
    return Embeddings(table, tuple(table.get_shape()))


def pick_table(files: Files, shapes: dict[str, list[int]]) -> str:
    """The token embeddings are the tallest candidate; an encoder and a decoder may share them."""
    matrices = [name for name, shape in shapes.items() if len(shape) == 2]
    if not matrices:
        raise Error(f"no embedding matrix was found in the weights of {files.name}. Is it a text model?")
    return min(matrices, key=lambda name: (-shapes[name][0], len(name), name))


def position_vectors(model: "Model") -> NDArray[np.float32]:
    """What the model adds to the token at each position: [position, d_model]."""
    files = model.files
    tables = _position_tables(model) if files.config.get("position_embedding_type", "absolute") == "absolute" else []
    tables = [table for table in tables if table.width >= model.embeddings.width]  # RoFormer stores its rotations
    if len(tables) > 1:
        raise Error(f"{files.name} has {len(tables)} tables of positions. Use a model that has one, such as gpt2.")
    if not tables:
        raise Error(
            f"{files.name} has no learned position vectors: it tells order another way, such as by RoPE. "
            "Try -m gpt2 or -m bert."
        )
    [table] = tables
    # OPT and RoBERTa keep spare rows before position 0.
    return table.between(max(0, table.size - (model.context or table.size)), table.size)


def _position_tables(model: "Model") -> list[Embeddings]:
    files = model.files
    shards = files.shards("embedding")
    if not shards[0].endswith(".safetensors"):  # only torch can read a pickle
        weights = model.body.module.state_dict()
        matrices = [weights[name].float().cpu().numpy() for name in _position_names(weights)]
        return [Embeddings(matrix, matrix.shape) for matrix in matrices]
    shard_of = {} if files.has("model.safetensors") else files.settings("model.safetensors.index.json")["weight_map"]
    tables = []
    for shard in sorted({shard_of[name] for name in _position_names(shard_of)}) or shards:
        if not files.has(shard):
            raise files.missing("weights", shard)
        tensors = open_shard(files, shard)
        tables += [_sliced(files, tensors.get_slice(name)) for name in _position_names(tensors.keys())]
    return tables


def _position_names(tensors: Iterable[str]) -> list[str]:
    return [name for name in tensors if POSITION_NAME.search(name) and not NOT_TEXT.search(name)]
