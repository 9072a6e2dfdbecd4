from collections.abc import Iterator

from llmscope.schema.embed import Embed, Embedding
from llmscope.schema.records import Record
from llmscope.views.arrays import Npy, Safetensors
from llmscope.views.formats import Format
from llmscope.views.rows import Columns, Rows


class View(Rows[Embed, Embedding]):
    NAMES = ("text", "ids", "norm", "vector")

    @property
    def one_per_input(self) -> bool:
        return True

    def own_formats(self) -> dict[str, type[Format]]:
        return {"npy": Npy, "safetensors": Safetensors}

    def columns(self, model: str, record: Record, result: Embedding) -> Iterator[Columns]:
        yield {"ids": tuple(result.tokens.ids), "norm": result.norm, "vector": tuple(result.vector.flat())}
