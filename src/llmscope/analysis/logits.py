"""What does the model think comes next?"""

import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from llmscope.analysis.job import Job, left_to_its_own_job
from llmscope.core.model import Model
from llmscope.core.prompts import Prompter, remark, word_ids
from llmscope.core.sampling import Distribution
from llmscope.core.tokenizer import Tokenizer
from llmscope.errors import BadInput
from llmscope.schema import limits
from llmscope.schema.logits import Candidates, Logits, Predicted, Prediction, Target
from llmscope.schema.requests import Input
from llmscope.schema.results import Event, Progress, Tokens

Row = np.ndarray[Any, Any]  # one position's logits
Pass = tuple[list[int], int]  # a sequence, and its first position of interest


class Question(NamedTuple):
    ids: list[int]
    positions: range  # predict after each of these
    targets: list[list[int]]

    def passes(self) -> Iterator[Pass]:
        """The prompt, and the prompt with each target of several tokens."""
        yield self.ids, self.positions.start
        for position in self.positions:
            for target in self.targets:
                if len(target) > 1:
                    yield self.ids[: position + 1] + target[:-1], position + 1

    def unpack(self, rows: Iterator[Row]) -> Iterator[tuple[int, Row, list[list[Row]]]]:
        """From the rows of `passes`: each position, its logits, and for each target those within it."""
        own: Iterable[Row] = islice(rows, len(self.positions))
        if any(len(target) > 1 for target in self.targets):
            own = list(own)
        for position, row in zip(self.positions, own, strict=True):
            yield position, row, [list(islice(rows, len(target) - 1)) for target in self.targets]


def run(job: Job, request: Logits) -> Iterator[Event]:
    model = job.model
    prompter, network = Prompter(model, request, job.note), model.network
    first, *others = job.peers
    is_baseline, baseline = first.name == model.name and any(map(model.shares_vocabulary, others)), None
    if first.name != model.name and model.shares_vocabulary(first):
        with left_to_its_own_job():
            _, baseline = first.network, first
    yield job.describe(prompter, network)

    asked = list(job.each(lambda item: _ask(job, prompter, request, item)))
    rows = yield from _logits(model, [each for _, question in asked for each in question.passes()])
    compared: dict[int, Pass] = {}
    if baseline:
        compared = {item.number: found for item, q in asked if (found := _as_read_by(baseline, request, item, q))}
        baseline_rows = yield from _logits(baseline, list(compared.values()))

    for item, question in asked:
        predictions = []
        for position, row, later in question.unpack(rows):
            reference = next(baseline_rows) if item.number in compared else None
            for temperature in request.temperatures:
                distribution = Distribution(row, temperature, request.filters)
                prediction = _predict(request, model.tokenizer, question, position, distribution, later)
                if reference is not None:
                    prediction.kl = Distribution(reference, temperature).divergence_to(distribution)
                elif is_baseline:
                    prediction.kl = 0.0
                predictions.append(prediction)
        yield Predicted(input=item.number, prompt=model.tokenizer.tokens(question.ids), predictions=predictions)


def _ask(job: Job, prompter: Prompter, request: Logits, item: Input) -> Question:
    model, network = job.model, job.model.network
    prompt = prompter.read(item)
    if prompt.text.endswith(" ") and not request.chat:
        job.note("space", "the prompt ends in a space, which usually belongs to the next token.", item.number)
    targets = [word_ids(model, word, prompt.text, request.exact, request.special) for word in request.targets]
    for word, ids in zip(request.targets, targets, strict=True):
        remark(model, job.note, item, word, ids, request.special)
    longest = max(map(len, targets), default=1)
    if network.context and longest > network.context:
        raise BadInput(f"a target has {longest:,} tokens and {model.name} reads at most {network.context:,}.")
    ids = prompter.fit(item, prompt, network.context and network.context - longest + 1).ids
    network.require_rows([*ids, *(id for target in targets for id in target)])

    positions = range(0 if request.each else len(ids) - 1, len(ids))
    if longest > 1 and len(positions) > limits.PASS_PER_TOKEN:
        raise BadInput(
            f"--each with a target of several tokens takes a pass for each token, so at most {limits.PASS_PER_TOKEN}. "
            "Shorten the text, or use a target of one token."
        )
    listed = len(targets) or min(request.top or network.rows, network.rows)
    if listed * len(positions) * len(request.temperatures) > limits.ROWS_PER_INPUT:
        raise BadInput(f"that would be more than {limits.ROWS_PER_INPUT:,} rows for one text. Lower --top.")
    return Question(ids, positions, targets)


def _as_read_by(baseline: Model, request: Logits, item: Input, question: Question) -> Pass | None:
    """The first model's pass over the same input, if its predictions line up with this one's."""
    with suppress(BadInput):
        prompter = Prompter(baseline, request, lambda *_: None)
        context, longest = baseline.network.context, max(map(len, question.targets), default=1)
        ids = prompter.fit(item, prompter.read(item), context and context - longest + 1).ids
        if not request.each or ids == question.ids:
            return ids, len(ids) - len(question.positions)
    return None


def _logits(model: Model, passes: list[Pass]) -> Generator[Progress, None, Iterator[Row]]:
    from llmscope.core.batching import hidden_states, logit_rows  # torch: only once the model has passed its checks

    states = yield from hidden_states(model.network, [ids for ids, _ in passes], [first for _, first in passes])
    return logit_rows(model.network, states)


def _predict(
    request: Logits,
    tokenizer: Tokenizer,
    question: Question,
    position: int,
    distribution: Distribution,
    later: list[list[Row]],  # for each target, the logits before each of its tokens but the first
) -> Prediction:
    logits, temperature = distribution.logits, distribution.temperature
    targets = []
    for word, ids, rows in zip(request.targets, question.targets, later, strict=True):
        # The chain rule: P(a b c) = P(a) P(b | a) P(c | a b).
        steps = [distribution, *(Distribution(row, temperature, request.filters) for row in rows)]
        logprob = sum(step.logprob(id) for step, id in zip(steps, ids, strict=True))
        sampled = math.prod(float(step.sampled[id]) for step, id in zip(steps, ids, strict=True))
        rank, logit = (distribution.rank(ids[0]), float(logits[ids[0]])) if len(ids) == 1 else (None, None)
        targets.append(Target(word, tokenizer.tokens(ids), logprob, sampled, None, rank, logit))
    if targets and (log_total := np.logaddexp.reduce([target.logprob for target in targets])) > -math.inf:
        for target in targets:
            target.share = math.exp(target.logprob - log_total)

    prediction = Prediction(
        position=position,
        temperature=temperature,
        top=Candidates(Tokens([], []), [], [], []) if targets else distribution.candidates(request.top, tokenizer),
        targets=targets,
        entropy=distribution.entropy,
        kl=None,
        size=len(logits),
        kept=distribution.kept_count,
        max_logit=float(logits[distribution.best]),
        exp_sum=distribution.exp_sum,
    )
    if request.explain:
        listed = prediction.top.tokens.ids + [ids[0] for ids in question.targets if len(ids) == 1]
        prediction.unlisted_sum = float(np.delete(distribution.probs, listed).sum()) * distribution.exp_sum
    if position + 1 < len(question.ids) and (following := question.ids[position + 1]) < len(logits):
        prediction.next_prob = float(distribution.probs[following])
        prediction.next_rank = distribution.rank(following)
    return prediction
