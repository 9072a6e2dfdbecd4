from collections.abc import Iterator

from llmscope.schema.attention import Attended, Attention, Group, Pattern, Ranking, Working
from llmscope.schema.records import Record
from llmscope.views.rows import Columns, Rows

WEIGHTS = ("layer", "head", "query", "key", "query_token", "key_token", "weight")
EXPLAINED = (*WEIGHTS[:-1], "dot", "scaled", "masked", "weight")


class View(Rows[Attention, Attended]):
    NAMES = (*EXPLAINED, "rank", "score", "query_word", "key_word", "query_role", "key_role")

    def own_fields(self) -> list[str]:
        request = self.request
        if request.explain:
            return list(EXPLAINED)
        if request.ranks:
            return ["rank", *(("layer", "head", "score") if request.find else WEIGHTS)]
        units = self._units()
        positions = [side for side, unit in units.items() if unit != "role"]
        return ["layer", "head", *positions, *(f"{side}_{unit}" for side, unit in units.items()), "weight"]

    def _units(self) -> dict[str, str]:
        """What --from or --to has chosen is tokens, whatever the other side is added up into."""
        request = self.request
        return {"query": "token" if request.from_ else request.by, "key": "token" if request.to else request.by}

    @property
    def one_per_input(self) -> bool:
        request = self.request
        return request.ranks and (request.top == 1 or (request.layer is not None and isinstance(request.head, int)))

    def remarks(self, model: str, record: Record, result: Attended) -> Iterator[str]:
        if isinstance(result, Ranking) and result.random:
            yield f"there was no text, so the heads were scored on random tokens said twice (seed {self.request.seed})."

    def columns(self, model: str, record: Record, result: Attended) -> Iterator[Columns]:
        if isinstance(result, Pattern):
            yield from self._weights(result)
        elif isinstance(result, Ranking):
            yield self._ranked(result)
        elif isinstance(result, Working):
            labels = result.tokens.labels
            yield {
                "layer": result.layer,
                "head": result.head,
                "query": result.position,
                "key": list(range(len(labels))),
                "query_token": labels[result.position],
                "key_token": labels,
                "dot": result.dots,
                "scaled": result.scaled,
                "masked": result.masked,
                "weight": result.weights,
            }

    def _named(self, side: str, group: Group) -> Columns:
        return {side: group.positions[0], f"{side}_{self._units()[side]}": group.label}

    def _weights(self, result: Pattern) -> Iterator[Columns]:
        named = [self._named("key", key) for key in result.keys]
        keys = {field: [each[field] for each in named] for field in named[0]}
        for nth, head in enumerate(result.heads):
            for query, weights in zip(result.queries, result.rows(nth), strict=True):
                yield {"layer": result.layer, "head": head, "weight": weights} | self._named("query", query) | keys

    def _ranked(self, result: Ranking) -> Columns:
        best = result.heads[: self.request.top or None]
        columns: Columns = {
            "rank": list(range(1, len(best) + 1)),
            "layer": [each.layer for each in best],
            "head": [each.head for each in best],
            "score" if self.request.find else "weight": [each.score for each in best],
        }
        if result.query and result.key:
            columns |= self._named("query", result.query) | self._named("key", result.key)
        return columns
