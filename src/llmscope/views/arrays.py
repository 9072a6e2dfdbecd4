"""The `vector` field of all the rows as one matrix, in numpy's format or in safetensors."""

import io
import math
from array import array
from typing import Any

from msgspec import json

from llmscope.errors import Error
from llmscope.views.formats import Format, as_dicts
from llmscope.views.rows import Columns


class Npy(Format):
    def __init__(self, fields: list[str], header: bool = True) -> None:
        super().__init__(fields, header)
        if "vector" not in fields:
            raise Error("this format holds vectors, and these rows have none. Use .tsv, .csv or .json.")
        self._texts: list[str] = []
        self._vectors: list[array[float]] = []

    def rows(self, columns: Columns) -> bytes:
        for row in as_dicts(["text", "vector"], columns):
            self._texts.append(row["text"])
            self._vectors.append(array("f", row["vector"] or ()))
        return b""

    def matrix(self) -> Any:
        """[row, d_model]. A table's row with no result is NaN, so that the rest keep their places."""
        import numpy as np

        width, *others = {len(vector) for vector in self._vectors if vector} or {0}
        if others:
            raise Error("vectors of different widths cannot share one array. Use one -m per file.")
        rows = [vector or [math.nan] * width for vector in self._vectors]
        return np.array(rows, np.float32).reshape(len(rows), width)

    def end(self) -> bytes:
        import numpy as np

        file = io.BytesIO()
        np.save(file, self.matrix())
        return file.getvalue()


class Safetensors(Npy):
    def end(self) -> bytes:
        from safetensors.numpy import save

        texts = {"texts": json.encode(self._texts).decode()} if any(self._texts) else None
        return save({"vectors": self.matrix()}, texts)
