"""Which tokens does each token look at?"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from llmscope.analysis.job import Job
from llmscope.core.prompts import Prompter
from llmscope.errors import Error
from llmscope.schema import limits
from llmscope.schema.attention import Attention, HeadSummary, Pattern
from llmscope.schema.requests import Input, pick
from llmscope.schema.results import Event, Floats, Tokens

if TYPE_CHECKING:
    from torch import Tensor

    from llmscope.core.network import Network


def run(job: Job, request: Attention) -> Iterator[Event]:
    prompter, network = Prompter(job.model, request, job.note), job.model.network
    layer = pick("--layer", request.layer, len(network.blocks))
    yield job.describe(prompter, network)

    def read(item: Input) -> Tokens:
        limit = min(network.context or limits.ATTENTION_TOKENS, limits.ATTENTION_TOKENS)
        ids = prompter.fit(item, prompter.read(item), limit).ids
        network.require_rows(ids)
        return prompter.tokenizer.tokens(ids)

    for item, tokens in job.each(read):
        yield _pattern(network, item, tokens, layer, request.head)


def _pattern(network: "Network", item: Input, tokens: Tokens, layer: int | None, head: int | None) -> Pattern:
    total, count, chosen_head = None, 0, None
    overview: list[HeadSummary] = []

    def see(at: int, weights: "Tensor") -> None:  # [head, query, key]
        nonlocal total, count, chosen_head
        if layer is None and head is None:
            overview.extend(_summarise(at, weights))
        if layer in (None, at):
            chosen_head = pick("--head", head, len(weights))
            heads = weights if chosen_head is None else weights[chosen_head][None]
            total = heads.sum(0) if total is None else total + heads.sum(0)
            count += len(heads)

    network.attend(tokens.ids, see, last=layer)
    if total is None:
        where = network.name if layer is None else f"layer {layer} of {network.name}"
        raise Error(f"{where} has no token-by-token attention to show.")
    weights = Floats.of((total / count).cpu().numpy())
    return Pattern(input=item.number, tokens=tokens, layer=layer, head=chosen_head, weights=weights, overview=overview)


def _summarise(layer: int, weights: "Tensor") -> Iterator[HeadSummary]:
    """Most attention goes to the first token, the previous one or the token itself. What else is there?"""
    length = weights.shape[-1]
    queries = max(1, length - 1)  # the first can only look at itself
    first = weights[:, 1:, 0].sum(-1) / queries  # [head]
    previous = weights[:, 1:, 1:].diagonal(-1, 1, 2).sum(-1) / queries
    itself = weights[:, 1:, 1:].diagonal(0, 1, 2).sum(-1) / queries
    distant = weights.tril(-2)
    distant[:, :, 0] = 0
    strongest, where = distant.flatten(1).max(-1)
    columns = (values.tolist() for values in (first, previous, itself, where // length, where % length, strongest))
    return (HeadSummary(layer, head, *row) for head, row in enumerate(zip(*columns, strict=True)))
