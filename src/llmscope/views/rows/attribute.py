from collections.abc import Iterator

from llmscope.schema.attribute import Attribute, Attributed
from llmscope.schema.records import Record
from llmscope.views.rows import Columns, Rows

EFFECT = ("component", "layer", "head", "position", "effect")


class View(Rows[Attribute, Attributed]):
    NAMES = (*EFFECT, "rank", "token", "value", "source_value", "baseline_value", "target", "versus", "ids")

    def own_fields(self) -> list[str]:
        request = self.request
        optional = {
            "rank": request.top is not None,
            "token": request.each or request.method == "gradient",
            "source_value": request.method == "patch",
            "baseline_value": request.method == "gradient",
            "versus": request.versus is not None,
        }
        return [name for name in self.NAMES if optional.get(name, True)]

    @property
    def one_per_input(self) -> bool:
        return self.request.top == 1

    def columns(self, model: str, record: Record, result: Attributed) -> Iterator[Columns]:
        request, labels = self.request, result.prompt.labels
        effects = result.effects if request.top is None else result.largest(request.top)
        yield {name: [getattr(each, name) for each in effects] for name in EFFECT} | {
            "rank": list(range(1, len(effects) + 1)),
            "token": [None if each.position is None else labels[each.position] for each in effects],
            "value": result.value,
            "source_value": result.other_value,
            "baseline_value": result.other_value,
            "target": request.target or result.explained.labels[0],
            "versus": request.versus,
            "ids": tuple(result.explained.ids),
        }
