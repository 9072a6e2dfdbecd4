"""Attention weights, averaged over layers or heads and added up into words or roles."""

from collections.abc import Callable

import torch
from torch import Tensor

from llmscope.analysis.attention import Question
from llmscope.core.body import Body
from llmscope.errors import Error
from llmscope.schema import limits
from llmscope.schema.attention import Attention, Group, HeadSummary, Pattern
from llmscope.schema.requests import pick
from llmscope.schema.results import Floats


def each_layer(
    body: Body, request: Attention, question: Question, layer: int | None, see: Callable[[int, range, Tensor], None]
) -> None:
    """Show `see` each layer that was asked for, with those of its heads and their weights: [head, query, key]."""
    found = False

    def choose(at: int, weights: Tensor) -> None:
        nonlocal found
        if layer in (None, at):
            found = True
            head = None if request.head == "all" else pick("--head", request.head, len(weights))
            heads = range(len(weights)) if head is None else range(head, head + 1)
            see(at, heads, weights[heads.start : heads.stop])

    body.attend(question.tokens.ids, choose, last=layer)
    if not found:
        where = body.name if layer is None else f"layer {layer} of {body.name}"
        raise Error(f"{where} has no token-by-token attention to show.")


def between(weights: Tensor, queries: list[Group], keys: list[Group]) -> Tensor:
    """[head, query, key] for groups of tokens: summed over keys and averaged over queries, so rows still sum to 1."""
    length = weights.shape[-1]

    def members(groups: list[Group]) -> Tensor:  # [group, position], 1 where it belongs
        matrix = torch.zeros(len(groups), length, dtype=weights.dtype)
        for row, group in zip(matrix, groups, strict=True):
            row[group.positions] = 1
        return matrix.to(weights.device)

    if len(queries) < length:
        rows = members(queries)
        weights = rows / rows.sum(1, keepdim=True) @ weights
    return weights @ members(keys).T if len(keys) < length else weights


def pattern(body: Body, request: Attention, question: Question, layer: int | None) -> Pattern:
    total, count = torch.zeros(()), 0
    shown: list[int | None] = [None]
    overview: list[HeadSummary] = []

    def see(at: int, heads: range, weights: Tensor) -> None:
        nonlocal total, count, shown
        if request.surveys:
            overview.extend(_summaries(at, weights, question.sinks))
        if request.head is None:
            total, count = total + weights.sum(0, keepdim=True), count + len(heads)
            return
        if len(heads) * len(question.queries) * len(question.keys) > limits.ATTENTION_TOKENS**2:
            raise Error(f"that is more than {limits.ATTENTION_TOKENS**2:,} weights. Shorten the text, or name a head.")
        total, count, shown = total + weights, count + 1, list(heads)

    each_layer(body, request, question, layer, see)
    weights = between(total / count, question.queries, question.keys)
    return Pattern(
        **question.basics(body),
        layer=layer,
        heads=shown,
        queries=question.queries,
        keys=question.keys,
        weights=Floats.of(weights.cpu().numpy()),
        overview=overview,
    )


def _summaries(layer: int, weights: Tensor, sinks: list[int]) -> list[HeadSummary]:
    """Most attention goes to a sink, a neighbour or the token itself. What else is there?"""
    stop = sinks[1] if len(sinks) > 1 else weights.shape[-1]
    inner = weights[:, 1:stop, 1:stop]  # [head, query, key], without the sinks
    queries = max(1, stop - 1)
    sink = weights[:, 1:stop, sinks].sum((1, 2)) / queries  # [head]
    neighbours = [inner.diagonal(offset, 1, 2).sum(-1) / queries for offset in (-1, 0, 1)]

    distant = torch.zeros_like(weights[0], dtype=torch.bool)  # [query, key]
    distant[1:stop, 1:stop] = True
    distant = distant.tril(-2) | distant.triu(2)
    summaries = []
    for head, shares in enumerate(torch.stack([sink, *neighbours], 1).tolist()):
        links = weights[head] * distant
        query = int(links.amax(1).argmax())
        key = int(links[query].argmax())
        sunk, previous, itself, following = shares
        summaries.append(
            HeadSummary(layer, head, sunk, previous, itself, following, query, key, float(links[query, key]))
        )
    return summaries
