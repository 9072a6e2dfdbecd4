from collections.abc import Iterator

from llmscope.schema.calc.probability import Distributions, Loss, Losses, Softmax
from llmscope.views.drawing import formulas
from llmscope.views.drawing.lines import Canvas, Line, prose

MOST_LISTED = 50


def softmax(request: Softmax, result: Distributions, canvas: Canvas) -> Iterator[Line]:
    logits = request.logits
    order = list(range(len(logits)))
    if len(logits) > MOST_LISTED:
        order.sort(key=lambda at: -logits[at])
    listed, others = order[:MOST_LISTED], order[MOST_LISTED:]
    for nth, each in enumerate(result.each):
        if nth:
            yield []
        if each.temperature == 0:
            best = each.probs.index(1)
            yield from prose(f"Number {best + 1:,}, the logit {logits[best]:g}, gets 100%.", canvas.width, "bold")
            yield from prose("T is 0, so nothing is divided: the first of the largest takes all.", canvas.width)
            continue
        labels, shown = [f"{at + 1:,}" for at in listed], [logits[at] for at in listed]
        rest = each.exp_sum * sum(each.probs[at] for at in others)
        yield from formulas.softmax(
            labels, shown, each.temperature, max(logits), each.exp_sum, len(others), canvas, rest
        )


def loss(request: Loss, result: Losses, canvas: Canvas) -> Iterator[Line]:
    labels = [f"{at:,}" for at in range(1, len(result.losses) + 1)]
    return formulas.chain_rule(labels, result.losses, request.bits, canvas)
