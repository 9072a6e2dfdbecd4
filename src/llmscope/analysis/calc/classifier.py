"""One layer on bags of words: probabilities = softmax(counts · weights + bias)."""

import unicodedata
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from llmscope.analysis.calc.probability import distribution
from llmscope.analysis.calc.words import Bagger
from llmscope.analysis.job import Job
from llmscope.schema.calc.words import MOST_WEIGHTS, Classified, Classify, Evidence
from llmscope.schema.requests import require
from llmscope.schema.results import Event, Note

Array = NDArray[np.float64]
DECAY = 0.1  # weak enough that words from a single example can outweigh a commoner label
QUICK_EXAMPLES = 5_000
MOST_STEPS = 2_000
TOLERANCE = 1e-9  # on the gradient, for each example


class Layer(NamedTuple):
    labels: list[str]
    words: dict[str, int]
    weights: Array  # [word, label]
    bias: Array  # [label]


_latest: list[tuple[Classify, Layer]] = []  # inputs come a chunk at a time, and one training does for them all


def classify(job: Job, request: Classify) -> Iterator[Event]:
    bagger = Bagger(job, request)
    if not (_latest and _latest[0][0] is request):
        if len(request.examples) > QUICK_EXAMPLES:
            yield Note("training", f"training on {len(request.examples):,} examples, which takes a little while.")
        _latest[:] = [(request, _trained(job, bagger, request.examples))]
    labels, words, weights, bias = _latest[0][1]
    for item in job.inputs:
        counts = bagger.counts(item.text)
        pushes = {word: count * weights[words[word]] for word, count in counts.items() if word in words}
        if not pushes:
            job.note("unknown", "no example has any of this text's words, so only the bias decides.", item.number)
        logits = sum(pushes.values(), bias)
        order = np.argsort(-logits, kind="stable")
        telling = sorted(pushes, key=lambda word: -np.ptp(pushes[word]))
        yield Classified(
            input=item.number,
            labels=[labels[at] for at in order],
            probs=distribution(logits[order].tolist()).probs,
            logits=logits[order].tolist(),
            bias=bias[order].tolist(),
            evidence=[Evidence(word, counts[word], pushes[word][order].tolist()) for word in telling],
            unknown=[word for word in counts if word not in words],
            vocabulary=len(words),
        )


def _trained(job: Job, bagger: Bagger, examples: list[tuple[str, str]]) -> Layer:
    """The layer with the least total loss + DECAY × ½ Σ weight². There is only one, so no seed is needed."""
    labels = list(dict.fromkeys(label for _, label in examples))
    spellings: dict[str, str] = {}
    for label in labels:
        if (
            first := spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().strip(".,;"), label)
        ) != label:
            job.note("labels", f"{first!r} and {label!r} count as two labels. If they are one, write them alike.")
    bags = [bagger.counts(text) for text, _ in examples]
    words = {word: at for at, word in enumerate(dict.fromkeys(word for bag in bags for word in bag))}
    require(words, "no words are left in the examples. Check the --column, or use --keep-stop-words.")
    require(
        len(words) * len(labels) <= MOST_WEIGHTS,
        f"{len(words):,} words × {len(labels)} labels is more than {MOST_WEIGHTS:,} weights. Use fewer examples.",
    )
    # The counts as a sparse matrix. The bias is the weight of one more word, which every example has once.
    entries = [(row, words[word], count) for row, bag in enumerate(bags) for word, count in bag.items()]
    rows, columns, counts = np.array(entries + [(row, len(words), 1) for row in range(len(bags))]).T.copy()
    right = np.array([labels.index(label) for _, label in examples]), np.arange(len(bags))

    def loss_and_gradient(layer: Array) -> tuple[float, Array]:  # [label, word]
        logits = np.stack([np.bincount(rows, counts * each[columns]) for each in layer])  # [label, example]
        logprobs = logits - logits.max(0)
        logprobs -= np.log(np.exp(logprobs).sum(0))
        errors = np.exp(logprobs)
        errors[right] -= 1
        gradient = np.array([np.bincount(columns, counts * each[rows]) for each in errors], np.float64)
        gradient[:, :-1] += DECAY * layer[:, :-1]
        return float(DECAY * np.square(layer[:, :-1]).sum() / 2 - logprobs[right].sum()), gradient

    # The loss is far steeper in a common word's weights, so those are searched in smaller units.
    units = 1 / np.sqrt(DECAY + 0.01 * np.bincount(columns, counts**2))

    def in_units(point: Array) -> tuple[float, Array]:
        loss, gradient = loss_and_gradient(point * units)
        return loss, gradient * units

    point, settled = _minimum(in_units, np.zeros((len(labels), len(words) + 1)), TOLERANCE * len(bags))
    layer = point * units
    if not settled:
        job.note("unsettled", f"training was stopped after {MOST_STEPS:,} steps, while the weights still moved.")
    return Layer(labels, words, layer[:, :-1].T, layer[:, -1])


def _minimum(function: Callable[[Array], tuple[float, Array]], point: Array, tolerance: float) -> tuple[Array, bool]:
    """L-BFGS: gradient descent, corrected by how the gradient changed over the last few steps."""
    history: deque[tuple[Array, Array, float]] = deque(maxlen=8)  # a step, the gradient's change, their product
    value, gradient = function(point)
    for _ in range(MOST_STEPS):
        if np.abs(gradient).max() <= tolerance:
            return point, True
        step, shares = -gradient, []
        for moved, change, curvature in reversed(history):
            shares.append(np.vdot(moved, step) / curvature)
            step -= shares[-1] * change
        step *= history[-1][2] / np.square(history[-1][1]).sum() if history else 1 / np.linalg.norm(gradient)
        for (moved, change, curvature), share in zip(history, reversed(shares), strict=True):
            step += (share - np.vdot(change, step) / curvature) * moved

        while (tried := function(point + step))[0] > value + 1e-4 * np.vdot(gradient, step):
            step /= 2
        if tried[0] == value:  # as low as floats can tell
            return point, True
        if (curvature := float(np.vdot(step, tried[1] - gradient))) > 0:
            history.append((step, tried[1] - gradient, curvature))
        point, (value, gradient) = point + step, tried
    return point, False
