from collections.abc import Iterator

from llmscope.schema.calc.vectors import Angles, Attention, Cosine, Looks
from llmscope.views.drawing import vector_formulas
from llmscope.views.drawing.lines import Canvas, Line, faint, line, prose
from llmscope.views.drawing.numbers import decimal
from llmscope.views.drawing.table import Column, table
from llmscope.views.drawing.vector_formulas import Key, number, vectors
from llmscope.views.pictures.calc.heatmap import heatmap


def cosine(request: Cosine, result: Angles, canvas: Canvas) -> Iterator[Line]:
    pairs = result.pairs
    labels = ["", ""] if len(pairs) == 1 else ["vector 1", "vector 2"]
    yield from vector_formulas.cosine(labels, request.vectors[0], request.vectors[1], canvas)
    if len(pairs) > 1:
        yield []
        columns = [
            Column("a", [str(pair.a) for pair in pairs]),
            Column("b", [str(pair.b) for pair in pairs]),
            Column("a·b", [number(pair.dot) for pair in pairs], spare=1),
            Column("cosine", [decimal(pair.cosine, 4) for pair in pairs]),
            Column("angle", [f"{pair.degrees:.1f}°" for pair in pairs]),
        ]
        yield from table(columns, canvas.width)


def attention(request: Attention, result: Looks, canvas: Canvas) -> Iterator[Line]:
    """One query worked out, then all the weights and outputs."""
    looks = result.queries
    # Under the mask, the last query but one shows most: it sees several keys and has one hidden.
    nth = len(looks) - (2 if request.causal and len(looks) > 2 else 1)
    look = looks[nth]
    keys = [
        Key(str(at), key, value, look.dots[at], look.weights[at], masked=look.scores[at] is None)
        for at, (key, value) in enumerate(zip(request.key, request.value, strict=True))
    ]
    label = str(look.position)
    yield from vector_formulas.attention(label, request.query[nth], keys, look.output, canvas, scale=result.scale)
    if len(looks) == 1:
        return
    yield []
    yield from prose("The same for every query: its weights, then its output", canvas.width, "bold")
    yield []
    names = [line(faint("output "), str(each.position)) for each in looks]
    seen = [each.weights[: each.position + 1] if request.causal else each.weights for each in looks]
    yield from heatmap("query", "key", seen, 0, 1, canvas, first=looks[0].position)
    yield []
    yield from vectors(names, [each.output for each in looks], canvas)
