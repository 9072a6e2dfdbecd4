"""One head's attention for one token, worked out from its query, keys and values, and checked against the model."""

import torch
from torch import Tensor

from llmscope.analysis.attention import Question
from llmscope.analysis.attention_weights import each_layer
from llmscope.core.body import Body
from llmscope.core.head_inputs import head_inputs
from llmscope.errors import Error
from llmscope.schema.attention import Attention, Working
from llmscope.schema.results import Floats

MASKED = -1e4  # a mask adds at least this; anything smaller in it is a bias, such as ALiBi's


def working(body: Body, request: Attention, question: Question, layer: int | None) -> Working:
    assert layer is not None
    position = question.queries[-1].positions[-1]  # a word's last token is the one that has read all of it
    seen: list[tuple[int, Tensor]] = []

    def see(_: int, heads: range, weights: Tensor) -> None:
        seen.append((heads.start, weights[0, position].cpu().double()))

    each_layer(body, request, question, layer, see)
    [(head, weights)] = seen
    given = head_inputs(body, question.tokens.ids, layer)
    shared = head // (len(given.queries) // len(given.keys))  # several heads may share keys and values
    query = given.queries[head, position].cpu().double()  # [d_head]
    keys, values = (each[shared].cpu().double() for each in (given.keys, given.values))  # [key, d_head]
    added = torch.zeros(len(keys)) if given.mask is None else given.mask[head % len(given.mask), position].cpu()
    masked = added <= MASKED
    biases = added.double().masked_fill(masked, 0)

    dots = keys @ query  # [key]
    scaled = dots * given.scale
    if given.softcap:
        scaled = given.softcap * torch.tanh(scaled / given.softcap)
    scaled = scaled + biases
    recomputed = scaled.masked_fill(masked, -torch.inf).softmax(-1)

    # The model's rounding grows with its scores, which pass 10,000 in Pythia.
    epsilon = torch.finfo(given.queries.dtype).eps
    rounding = 4 * epsilon * (1 + float((keys.abs() @ query.abs()).max()) * given.scale)
    agree = recomputed.shape == weights.shape and (recomputed - weights).abs().max() <= max(1e-5, rounding)
    if not agree or abs(weights.sum() - 1) > max(1e-4, epsilon):  # in 16 bits, the sum is the finer test
        raise Error(
            f"the attention of {body.name} has a step beyond softmax(q·k × scale + mask), so that formula "
            "would not give its weights. Leave out --explain to see them."
        )
    return Working(
        **question.basics(body),
        layer=layer,
        head=head,
        position=position,
        query=query.tolist(),
        keys=Floats.of(keys.numpy()),
        values=Floats.of(values.numpy()),
        scale=given.scale,
        softcap=given.softcap,
        dots=dots.tolist(),
        biases=biases.tolist() if biases.any() else None,
        scaled=scaled.tolist(),
        masked=masked.tolist(),
        weights=weights.tolist(),
        output=(weights @ values).tolist(),
    )
