from collections.abc import Iterator

from llmscope.schema.embed import Embed, Embedding, Point, Positions
from llmscope.schema.records import Record
from llmscope.schema.vectors import Nearest
from llmscope.views.arrays import Npy, Safetensors
from llmscope.views.formats import Format
from llmscope.views.rows import Columns, Rows, nearest

Reply = Embedding | Nearest | Point | Positions


class View(Rows[Embed, Reply]):
    NAMES = (*nearest.FIELDS, "ids", "norm", "vector", "x", "y", "position", "layer")

    def own_fields(self) -> list[str]:
        request = self.request
        what = ["position"] if request.positions else ["text", "ids"]
        fields = nearest.FIELDS if request.neighbors else what + (["x", "y"] if request.plot else ["norm", "vector"])
        return [*fields, *["layer"] * (request.layer is not None)]

    @property
    def one_per_input(self) -> bool:
        return self.request.top == 1 if self.request.neighbors else not self.request.positions

    def own_formats(self) -> dict[str, type[Format]]:
        return {"npy": Npy, "safetensors": Safetensors}

    def columns(self, model: str, record: Record, result: Reply) -> Iterator[Columns]:
        if isinstance(result, Nearest):
            yield nearest.columns(result)
        elif isinstance(result, Positions):
            positions = list(range(len(result.norms)))
            if result.plane:
                yield {"position": positions, "x": result.plane.xs, "y": result.plane.ys}
            else:
                yield {"position": positions, "norm": result.norms, "vector": list(map(tuple, result.vectors.rows()))}
        else:
            shared = {"ids": tuple(result.subject.tokens.ids), "layer": result.layer}
            if isinstance(result, Point):
                yield shared | {"x": result.x, "y": result.y}
            else:
                yield shared | {"norm": result.norm, "vector": tuple(result.vector.flat())}
