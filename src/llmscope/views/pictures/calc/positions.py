import math
from collections.abc import Iterator

from llmscope.schema.calc import Matrix
from llmscope.schema.calc.vectors import Encodings, Positions
from llmscope.views.drawing.lines import Canvas, Line, prose
from llmscope.views.drawing.table import Column, table
from llmscope.views.drawing.vector_formulas import alike
from llmscope.views.pictures.calc.heatmap import heatmap

DISTANCES = (0, 1, 2, 4, 8)


def positions(request: Positions, result: Encodings, canvas: Canvas) -> Iterator[Line]:
    rope = request.kind == "rope"
    what = "turned by the angle" if rope else "the sine and cosine of"
    formula = f"Dimensions 2i and 2i+1 are {what} position / {request.base:g}^(2i/{request.dimensions})"
    turns = [f"{2 * math.pi / speed:,.1f}" for speed in (result.speeds[0], result.speeds[-1])]
    pace = f"The first pair comes round every {turns[0]} positions, and the last every {turns[1]}."
    use = "Here is one query, as it is at each position." if rope else "A row is added to its token's embedding."
    yield from prose(formula, canvas.width, "bold")
    yield from prose(f"{pace} {use}", canvas.width)
    yield []
    reach = max(abs(value) for vector in result.vectors for value in vector) or 1
    yield from heatmap("position", "dimension", result.vectors, -reach, reach, canvas)
    if rope:
        yield []
        yield from _scores(result.scores, canvas)


def _scores(scores: Matrix, canvas: Canvas) -> Iterator[Line]:
    yield from prose("The key is turned too, so q·k depends only on their distance", canvas.width, "bold")
    yield from prose("Each diagonal is one distance, and has one score all along it.", canvas.width)
    yield []
    every = [score for row in scores for score in row]
    yield from heatmap("query", "key", scores, min(every), max(every), canvas)
    yield []
    distances = [distance for distance in DISTANCES if distance <= len(scores) // 2]
    last = len(scores) - 1 - distances[-1]
    written = alike(every)
    columns = [
        Column(f"key at {key}", [written(scores[key + distance][key]) for distance in distances], spare=nth)
        for nth, key in enumerate(dict.fromkeys((0, last // 2, last)))
    ]
    yield from table([Column("distance", list(map(str, distances))), *columns], canvas.width)
