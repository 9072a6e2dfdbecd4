"""The numbers of `logits`, `loss`, `attention` and `embed`, in the forms that let the explorer answer a key at once."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from llmscope.analysis.job import Job
from llmscope.analysis.neighbors import Query, nearest
from llmscope.core.prompts import Prompter, word_ids
from llmscope.core.sampling import Distribution
from llmscope.errors import BadInput
from llmscope.schema.explore import MOST_TOKENS, MOST_WEIGHTS, NEIGHBORS, Explore, Forecast, Gaze, LayerWeights, Opened
from llmscope.schema.requests import Input
from llmscope.schema.results import Event, Failure, Floats, Progress, Tokens
from llmscope.schema.vectors import Subject, Term

if TYPE_CHECKING:
    from torch import Tensor

    from llmscope.core.network import Network


def run(job: Job, request: Explore) -> Iterator[Event]:
    if request.part == "neighbors":
        yield from nearest(job, [_row_of(job, item, request.token) for item in job.inputs], NEIGHBORS)
        return
    prompter, network = Prompter(job.model, request, job.note), job.model.network
    yield job.describe(prompter, network)
    if request.part == "model":
        yield from (opened for _, opened in job.each(lambda item: _opened(prompter, network, request, item)))
        return
    for item, tokens in job.each(lambda item: _read(job, prompter, request, item)):
        if request.part == "attention":
            yield _gaze(network, item, tokens, request.position, request.last)
        else:
            yield (yield from _forecast(network, item, tokens))


def _opened(prompter: Prompter, network: "Network", request: Explore, item: Input) -> Opened:
    tokenizer, ids = prompter.tokenizer, range(max(network.rows, prompter.tokenizer.size))
    return Opened(
        input=item.number,
        pieces=tokenizer.pieces(ids),
        written=list(map(tokenizer.written, ids)),
        specials=list(tokenizer.specials.values()),
        text=prompter.read(item).text if request.chat else item.text,
    )


def _read(job: Job, prompter: Prompter, request: Explore, item: Input) -> Tokens:
    network, prompt = job.model.network, prompter.read(item)
    if not prompt.ids:
        raise BadInput("Type some text to begin.")
    if prompt.text.endswith(" ") and not request.tail:
        job.note("space", "the prompt ends in a space, which usually belongs to the next token.")
    ids = prompter.fit(item, prompt, network.context and network.context - len(request.tail)).ids + list(request.tail)
    if len(ids) > MOST_TOKENS:
        raise BadInput(f"the text has {len(ids):,} tokens and explore shows at most {MOST_TOKENS:,}. Shorten it.")
    network.require_rows(ids)
    return prompter.tokenizer.tokens(ids)


def _forecast(network: "Network", item: Input, tokens: Tokens) -> Generator[Progress, None, Forecast]:
    """One pass gives both each token's loss and the next one's logits."""
    from llmscope.core.batching import HEAD_ROWS, logit_rows  # torch: only once the model has passed its checks

    rows = logit_rows(network, network.hidden([tokens.ids], [0]))
    losses: list[float | None] = [None]
    for id in tokens.ids[1:]:
        losses.append(0.0 - Distribution(next(rows)).logprob(id))
        if len(losses) % HEAD_ROWS == 0:
            yield Progress(len(losses) / len(tokens))
    return Forecast(input=item.number, tokens=tokens, losses=losses, logits=Floats.of(next(rows)))


def _gaze(network: "Network", item: Input, tokens: Tokens, position: int, last: int | None) -> Gaze | Failure:
    layers: list[LayerWeights] = []
    queries = slice(0, 0)

    def see(layer: int, weights: "Tensor") -> None:  # [head, query, key]
        nonlocal queries
        if not layers:
            count = max(1, MOST_WEIGHTS // (len(network.blocks) * len(weights) * len(tokens)))
            first = max(0, min(position - count // 2, len(tokens) - count))
            queries = slice(first, first + count)
        layers.append(LayerWeights(layer, Floats.of(weights[:, queries].cpu().numpy())))

    network.attend(tokens.ids, see, last)
    if not layers:
        return Failure(item.number, f"{network.name} has no token-by-token attention to show.")
    return Gaze(input=item.number, tokens=tokens, first=queries.start, layers=layers)


def _row_of(job: Job, item: Input, id: int) -> Query:
    """A token's row of the embedding matrix. Its subject has a text only if `embed --exact` reads that as the token."""
    tokens, text = job.model.tokenizer.tokens([id]), ""
    with suppress(UnicodeDecodeError, BadInput):
        spelling, special = tokens.pieces[0].decode(), id in job.model.tokenizer.specials.values()
        text = spelling if word_ids(job.model, spelling, None, True, special) == [id] else ""
    return Query(item.number, [Term(1, Subject("table", text, tokens))], job.model.embeddings.rows([id]).ravel())
