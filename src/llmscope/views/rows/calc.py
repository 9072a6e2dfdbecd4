"""The rows of each calculation."""

from collections.abc import Iterator
from typing import Any, TypeVar

from llmscope.schema.calc import Calculation
from llmscope.schema.calc.compute import Budget, Compute
from llmscope.schema.calc.layers import Mlp, Neuron, Norm, Normed, Passes
from llmscope.schema.calc.probability import Distributions, Loss, Losses, Softmax
from llmscope.schema.calc.vectors import Angles, Attention, Cosine, Encodings, Looks, Positions
from llmscope.schema.calc.words import Bag, Bow, Classified, Classify
from llmscope.schema.records import Record
from llmscope.schema.results import Result, in_units
from llmscope.views.rows import Columns, Rows

Q = TypeVar("Q", bound=Calculation)
R = TypeVar("R", bound=Result)


def _numbered(values: list[Any], first: int = 0) -> list[int]:
    return list(range(first, first + len(values)))


class CalcRows(Rows[Q, R]):
    LEAD = ()


class SoftmaxRows(CalcRows[Softmax, Distributions]):
    NAMES = ("input", "temperature", "logit", "prob")

    def columns(self, model: str, record: Record, result: Distributions) -> Iterator[Columns]:
        logits = self.request.logits
        for each in result.each:
            yield {"input": _numbered(logits, 1), "temperature": each.temperature, "logit": logits, "prob": each.probs}


class LossRows(CalcRows[Loss, Losses]):
    def own_fields(self) -> list[str]:
        return ["tokens", "loss", "total", "perplexity"] if self.request.total else ["input", "prob", "loss"]

    def columns(self, model: str, record: Record, result: Losses) -> Iterator[Columns]:
        probs, bits = self.request.probs, self.request.bits
        if self.request.total:
            total = in_units(result.total, bits)
            yield {"tokens": len(probs), "loss": total / len(probs), "total": total, "perplexity": result.perplexity}
        else:
            yield {"input": _numbered(probs, 1), "prob": probs, "loss": [in_units(x, bits) for x in result.losses]}


class LayerRows(CalcRows[Neuron | Mlp, Passes]):
    def own_fields(self) -> list[str]:
        if isinstance(self.request, Neuron):
            return ["neuron", "sum", "output"]
        collapsed = ["collapsed_weights", "collapsed_bias"] if self.request.activation == "none" else []
        return ["layer", "neuron", "sum", "output", *collapsed]

    def columns(self, model: str, record: Record, result: Passes) -> Iterator[Columns]:
        for at, each in enumerate(result.layers):
            columns = {"layer": at, "neuron": _numbered(each.sums), "sum": each.sums, "output": each.outputs}
            if result.collapsed:
                weights, bias, _ = result.collapsed.layer
                columns["collapsed_weights"] = list(map(tuple, weights)) if at else ()
                columns["collapsed_bias"] = bias if at else None
            yield columns


class NormRows(CalcRows[Norm, Normed]):
    NAMES = ("dimension", "value", "output")

    def columns(self, model: str, record: Record, result: Normed) -> Iterator[Columns]:
        yield {"dimension": _numbered(result.outputs), "value": self.request.inputs, "output": result.outputs}


class CosineRows(CalcRows[Cosine, Angles]):
    NAMES = ("a", "b", "dot", "cosine", "angle")

    def columns(self, model: str, record: Record, result: Angles) -> Iterator[Columns]:
        for pair in result.pairs:
            yield {"a": pair.a, "b": pair.b, "dot": pair.dot, "cosine": pair.cosine, "angle": pair.degrees}


class AttentionRows(CalcRows[Attention, Looks]):
    NAMES = ("query", "key", "dot", "score", "weight", "output")

    def columns(self, model: str, record: Record, result: Looks) -> Iterator[Columns]:
        for look in result.queries:
            yield {
                "query": look.position,
                "key": _numbered(look.dots),
                "dot": look.dots,
                "score": look.scores,
                "weight": look.weights,
                "output": tuple(look.output),
            }


class PositionRows(CalcRows[Positions, Encodings]):
    def own_fields(self) -> list[str]:
        rope = self.request.kind == "rope"
        return ["query", "key", "distance", "score"] if rope else ["position", "dimension", "value"]

    def columns(self, model: str, record: Record, result: Encodings) -> Iterator[Columns]:
        for at, row in enumerate(result.scores or result.vectors):
            if result.scores:
                keys = _numbered(row)
                yield {"query": at, "key": keys, "distance": [at - key for key in keys], "score": row}
            else:
                yield {"position": at, "dimension": _numbered(row), "value": row}


class ComputeRows(CalcRows[Compute, Budget]):
    NAMES = ("params", "tokens", "flops", "tokens_per_param", "optimal_params", "optimal_tokens")

    def columns(self, model: str, record: Record, result: Budget) -> Iterator[Columns]:
        run, optimal = result.run, result.optimal
        values = (run.params, run.tokens, result.flops, run.tokens / run.params, optimal.params, optimal.tokens)
        yield dict(zip(self.NAMES, values, strict=True))


class BowRows(CalcRows[Bow, Bag]):
    NAMES = ("input", "word", "count", "a", "b", "cosine")

    def own_fields(self) -> list[str]:
        return ["a", "b", "cosine"] if self.request.cosines else ["input", "word", "count"]

    @property
    def summarises(self) -> bool:
        return self.request.cosines

    def columns(self, model: str, record: Record, result: Bag) -> Iterator[Columns]:
        if self.request.cosines:
            yield {"a": result.earlier, "b": record.input.text, "cosine": result.cosines}
        else:
            yield {"word": list(result.counts), "count": list(result.counts.values())}


class ClassifyRows(CalcRows[Classify, Classified]):
    NAMES = ("input", "rank", "label", "prob", "words")

    @property
    def one_per_input(self) -> bool:
        return self.request.top == 1

    def columns(self, model: str, record: Record, result: Classified) -> Iterator[Columns]:
        labels = result.labels[: self.request.top or None]
        words = [" ".join(result.deciding(at)) for at in range(len(labels))]
        yield {"rank": _numbered(labels, 1), "label": labels, "prob": result.probs[: len(labels)], "words": words}


ROWS: dict[type[Calculation], type[Rows[Any, Any]]] = {
    Softmax: SoftmaxRows,
    Loss: LossRows,
    Neuron: LayerRows,
    Mlp: LayerRows,
    Norm: NormRows,
    Cosine: CosineRows,
    Attention: AttentionRows,
    Positions: PositionRows,
    Compute: ComputeRows,
    Bow: BowRows,
    Classify: ClassifyRows,
}


def View(request: Calculation) -> Rows[Any, Any]:
    return ROWS[type(request)](request)
