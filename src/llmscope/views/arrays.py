"""The `vector` field of all the rows as one matrix, in numpy's format or in safetensors."""

import io

import numpy as np
import safetensors.numpy
from msgspec import json

from llmscope.errors import Error
from llmscope.views.formats import Format, as_dicts
from llmscope.views.rows import Columns


class Npy(Format):
    def __init__(self, fields: list[str], header: bool = True) -> None:
        super().__init__(fields, header)
        self._texts: list[str] = []
        self._vectors: list[np.typing.NDArray[np.float32] | None] = []

    def rows(self, columns: Columns) -> bytes:
        for row in as_dicts(["text", "vector"], columns):
            self._texts.append(row["text"])
            self._vectors.append(None if row["vector"] is None else np.array(row["vector"], np.float32))
        return b""

    def matrix(self) -> np.typing.NDArray[np.float32]:
        """[row, d_model]. A row with no result is NaN, so that the rest keep their places."""
        widths = {len(vector) for vector in self._vectors if vector is not None} or {0}
        if len(widths) > 1:
            raise Error("vectors of different widths cannot share one array. Use one -m per file.")
        missing = np.full(widths.pop(), np.nan, np.float32)
        rows = [missing if vector is None else vector for vector in self._vectors]
        return np.array(rows, np.float32).reshape(len(rows), len(missing))

    def end(self) -> bytes:
        file = io.BytesIO()
        np.save(file, self.matrix())
        return file.getvalue()


class Safetensors(Npy):
    def end(self) -> bytes:
        return safetensors.numpy.save({"vectors": self.matrix()}, {"texts": json.encode(self._texts).decode()})


ARRAY_FORMATS: dict[str, type[Format]] = {"npy": Npy, "safetensors": Safetensors}
