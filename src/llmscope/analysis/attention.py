"""Which tokens does each token look at?"""

import random
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from llmscope.analysis.job import Job
from llmscope.core.grouping import grouped
from llmscope.core.prompts import Prompt, Prompter
from llmscope.core.selecting import select
from llmscope.errors import BadInput
from llmscope.schema import limits
from llmscope.schema.attention import Attention, Group
from llmscope.schema.requests import Input, pick
from llmscope.schema.results import Event, Tokens

if TYPE_CHECKING:
    from llmscope.core.body import Body

RANDOM_TOKENS = 50  # in a sequence that is then said again


class Question(NamedTuple):
    input: int
    tokens: Tokens
    sinks: list[int]
    queries: list[Group]
    keys: list[Group]
    random: bool

    def basics(self, body: "Body") -> dict[str, Any]:
        """The fields that every kind of answer has."""
        return {"input": self.input, "tokens": self.tokens, "causal": body.causal, "sinks": self.sinks}


def run(job: Job, request: Attention) -> Iterator[Event]:
    def is_random(item: Input) -> bool:
        return bool(request.find and not item.text and not item.messages)

    wants_start = all(map(is_random, job.inputs))  # as in the papers that measure heads on random tokens
    prompter, body = Prompter(job.model, request, job.note, wants_start), job.model.body
    layer = pick("--layer", request.layer, len(body.blocks))
    if wants_start and prompter.start and prompter.rule not in ("tokenizer", "--bos"):
        prompter.rule = "before random tokens"
    yield job.describe(prompter, body)

    # These import torch, so they wait until the model has passed its checks.
    from llmscope.analysis.attention_heads import ranking
    from llmscope.analysis.attention_weights import pattern
    from llmscope.analysis.attention_working import working

    answer = working if request.explain else ranking if request.ranks else pattern
    for _, question in job.each(lambda item: _ask(prompter, body, request, item, is_random(item))):
        yield answer(body, request, question, layer)


def _ask(prompter: Prompter, body: "Body", request: Attention, item: Input, is_random: bool) -> Question:
    closing = [] if body.causal else prompter.closing
    limit = min(body.context or limits.ATTENTION_TOKENS, limits.ATTENTION_TOKENS)
    prompt = _said_twice(prompter, body, request, limit - len(closing)) if is_random else prompter.read(item)
    missing = [] if prompt.ids[-len(closing) :] == closing else closing  # with --special, it may have been typed
    if (length := len(prompt.ids + missing)) > limit and not request.truncate:
        reader = f"{body.name} reads" if limit == body.context else "attention is shown for"
        raise BadInput(
            f"the text has {length:,} tokens and {reader} at most {limit:,}. "
            "Shorten it, or add --truncate to keep its end."
        )
    prompt = prompter.fit(item, prompt, limit - len(missing))
    prompt.ids += missing
    body.require_rows(prompt.ids)
    tokens = prompter.tokenizer.tokens(prompt.ids)

    def side(choice: str | None, flag: str) -> list[Group]:
        if choice is None:
            return grouped(prompt, prompter.tokenizer, request.by)
        positions = select(prompt, choice, flag)
        return [Group("".join(tokens.labels[positions.start : positions.stop]), list(positions))]

    queries, keys = side(request.from_, "--from"), side(request.to, "--to")
    if request.from_ and request.to and body.causal and keys[0].positions[0] > queries[0].positions[-1]:
        raise BadInput(
            f"{request.to!r} comes after {request.from_!r}, and in {body.name} a token only looks back. "
            "Swap --from and --to."
        )
    if request.find in ("duplicate", "induction") and len(set(prompt.ids)) == len(prompt.ids):
        raise BadInput(f"--find {request.find} needs a token that occurs twice. With no text, it makes its own.")
    if request.find and len(prompt.ids) < 2 + len(closing):
        raise BadInput(f"--find {request.find} needs a longer text. With no text, it makes its own.")
    sinks = sorted({0, *range(len(tokens) - len(closing), len(tokens))})
    return Question(item.number, tokens, sinks, queries, keys, is_random)


def _said_twice(prompter: Prompter, body: "Body", request: Attention, limit: int) -> Prompt:
    """Distinct random tokens, then the same again: nothing but copying can predict the second half."""
    if request.chat:
        raise BadInput("--find makes its own text only without --chat. Give a text, or leave out --chat.")
    tokenizer, specials = prompter.tokenizer, set(prompter.tokenizer.specials.values())
    rows = min(tokenizer.size, body.rows)
    drawn = random.Random(request.seed).sample(range(rows), min(rows, 4 * RANDOM_TOKENS))
    ordinary = [id for id in drawn if id not in specials and tokenizer.lookup(id)]
    once = ordinary[: min(RANDOM_TOKENS, (limit - len(prompter.start)) // 2)]
    return Prompt("", prompter.start + once + once, [], [], lead=len(prompter.start))
