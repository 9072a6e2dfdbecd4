import math
from collections.abc import Iterable
from itertools import combinations
from operator import add, mul

from llmscope.analysis.calc.probability import distribution
from llmscope.schema.calc import Vector
from llmscope.schema.calc.vectors import Angle, Angles, Attention, Cosine, Encodings, Look, Looks, Positions


def dot(a: Iterable[float], b: Iterable[float]) -> float:
    return math.fsum(map(mul, a, b))


def cosine(request: Cosine) -> Angles:
    vectors = request.vectors
    units = list(map(_unit, vectors))
    pairs = []
    for (a, unit_a), (b, unit_b) in combinations(enumerate(units), 2):
        value = dot(unit_a, unit_b) / math.sqrt(dot(unit_a, unit_a) * dot(unit_b, unit_b))  # 1 if they are equal
        # arccos, in a form that keeps its digits where the vectors are almost in line
        angle = 2 * math.atan2(math.dist(unit_a, unit_b), math.hypot(*map(add, unit_a, unit_b)))
        pairs.append(Angle(a + 1, b + 1, dot(vectors[a], vectors[b]), max(-1.0, min(1.0, value)), math.degrees(angle)))
    return Angles(pairs)


def magnifying(largest: float) -> int:
    """The power of 2 that brings `largest` near 1. That changes no digit, and keeps squares from underflowing."""
    return -math.frexp(largest)[1]


def _unit(vector: Vector) -> Vector:
    power = magnifying(max(map(abs, vector)))
    vector = [math.ldexp(each, power) for each in vector]
    length = math.hypot(*vector)
    return [each / length for each in vector]


def attention(request: Attention) -> Looks:
    keys = request.key
    scale = 1 / math.sqrt(len(keys[0])) if request.scale else 1.0
    looks = []
    for position, query in enumerate(request.query, max(0, len(keys) - len(request.query))):
        dots = [dot(query, key) for key in keys]
        scores = [each * scale for each in (dots[: position + 1] if request.causal else dots)]
        hidden = len(keys) - len(scores)
        weights = distribution(scores).probs + [0.0] * hidden
        output = [dot(weights, dimension) for dimension in zip(*request.value, strict=True)]
        looks.append(Look(position, dots, [*scores, *[None] * hidden], weights, output))
    return Looks(scale, looks)


def positions(request: Positions) -> Encodings:
    width, places = request.dimensions, range(request.length)
    speeds = [request.base ** (-dimension / width) for dimension in range(0, width, 2)]
    if request.kind == "sinusoidal":
        waves = [[wave(place * speed) for speed in speeds for wave in (math.sin, math.cos)] for place in places]
        return Encodings(waves, speeds)
    queries, keys = (
        [_turned(vector or [1.0] * width, [place * speed for speed in speeds]) for place in places]
        for vector in (request.query, request.key)
    )
    return Encodings(queries, speeds, [[dot(query, key) for key in keys] for query in queries])


def _turned(vector: Vector, angles: Vector) -> Vector:
    """Each two neighbouring dimensions are a point in a plane, turned by its own angle."""
    turned = []
    for x, y, angle in zip(vector[::2], vector[1::2], angles, strict=True):
        cos, sin = math.cos(angle), math.sin(angle)
        turned += [x * cos - y * sin, x * sin + y * cos]
    return turned
