"""Which heads do a certain thing? Each is scored by the weight that it puts on the links in question."""

import torch
from torch import Tensor

from llmscope.analysis.attention import Question
from llmscope.analysis.attention_weights import each_layer
from llmscope.core.body import Body
from llmscope.schema.attention import Attention, Habit, HeadScore, Ranking


def ranking(body: Body, request: Attention, question: Question, layer: int | None) -> Ranking:
    links = _habit(request.find, question) if request.find else _chosen(question)
    queries, keys = links.to(body.device).nonzero().T
    askers = int(links.any(1).sum())
    scores: list[HeadScore] = []

    def see(at: int, heads: range, weights: Tensor) -> None:
        # Summed over the keys that a query is linked to, and averaged over the queries that have any.
        means = weights[:, queries, keys].sum(-1) / askers
        scores.extend(HeadScore(at, head, mean) for head, mean in zip(heads, means.tolist(), strict=True))

    each_layer(body, request, question, layer, see)
    found = Ranking(**question.basics(body), heads=sorted(scores, key=lambda each: -each.score), random=question.random)
    if not request.find:
        [found.query], [found.key] = question.queries, question.keys
    return found


def _chosen(question: Question) -> Tensor:  # [query, key]
    positions = torch.arange(len(question.tokens))
    [query], [key] = question.queries, question.keys
    return torch.isin(positions, torch.tensor(query.positions))[:, None] & torch.isin(
        positions, torch.tensor(key.positions)
    )


def _habit(habit: Habit, question: Question) -> Tensor:
    """[query, key]: where a head with this habit looks."""
    ids = torch.tensor(question.tokens.ids)
    positions = torch.arange(len(ids))
    earlier_copies = (ids[:, None] == ids).tril(-1)
    match habit:
        case "sink":
            is_sink = torch.isin(positions, torch.tensor(question.sinks))
            return ~is_sink[:, None] & is_sink
        case "previous":
            return positions[:, None] - 1 == positions
        case "duplicate":
            return earlier_copies
        case "induction":  # in "A B … A", the second A looks at B, which is likely to come next again
            return earlier_copies.roll(1, dims=1)
