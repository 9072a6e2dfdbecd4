"""How does the prediction form, block by block?

The logit lens hands the residual stream after each block to the model's own final norm and head.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from llmscope.analysis.job import Job
from llmscope.core.prompts import Prompter, remark, spelled, word_ids
from llmscope.core.sampling import Distribution
from llmscope.errors import BadInput, Error
from llmscope.schema import limits
from llmscope.schema.lens import DRAWN_TOKENS, Lens, Lensed, Neuron, Reading, Tracked
from llmscope.schema.requests import Input, pick
from llmscope.schema.results import Event, Progress

if TYPE_CHECKING:
    from llmscope.core.stream import Stream

READINGS_PER_STEP = 128


class Question(NamedTuple):
    ids: list[int]
    positions: range
    targets: list[list[int]]

    @property
    def read(self) -> list[int]:
        """The tokens that can matter."""
        return self.ids[: self.positions.stop]


def run(job: Job, request: Lens) -> Iterator[Event]:
    prompter, network = Prompter(job.model, request, job.note), job.model.network
    from llmscope.core.stream import Stream  # torch: only once the model has passed its checks

    stream, tokenizer = Stream(network), job.model.tokenizer
    layer = pick("--layer", request.layer, len(stream.blocks))
    layers = list(range(len(stream.blocks))) if layer is None else [layer]
    yield job.describe(prompter, network)
    if request.neurons:
        layers = _with_neurons(job, stream, layers)
    elif not all(stream.parts[layer] and stream.parts[layer][0].scale for layer in layers):
        job.note("writes", f"some blocks of {network.name} do more than add to the stream, so no lengths are given.")

    for nth, (item, question) in enumerate(job.each(lambda item: _ask(job, prompter, request, len(layers), item))):
        targets = list(map(tokenizer.tokens, question.targets))
        prompt = tokenizer.tokens(question.ids)
        result = Lensed(input=item.number, prompt=prompt, position=question.positions[-1], targets=targets)
        if request.neurons:
            result.neurons = _neurons(stream, question, layers, request.top)
        else:
            for reading in _readings(job, stream, question, layers, request.top):
                result.readings.append(reading)
                if len(result.readings) % READINGS_PER_STEP == 0:
                    share = len(result.readings) / len(layers) / len(question.positions)
                    yield Progress((nth + share) / len(job.inputs))
        yield result


def _ask(job: Job, prompter: Prompter, request: Lens, layers: int, item: Input) -> Question:
    model, network = job.model, job.model.network
    prompt = prompter.read(item)
    at_end = request.position in (None, -1)
    if at_end and prompt.text.endswith(" ") and not request.chat:
        job.note("space", "the prompt ends in a space, which usually belongs to the next token.", item.number)
    before = prompt.text if at_end else None
    targets = [word_ids(model, word, before, request.exact, request.special) for word in request.targets]
    for word, ids in zip(request.targets, targets, strict=True):
        remark(model, job.note, item, word, ids, request.special)
        if request.each and len(ids) > 1:
            raise BadInput(
                f"--each follows single tokens, and {word!r} is {len(ids)} ({spelled(model, ids[:8])}). "
                "Give one of them with --exact, or use --position."
            )
    longest = max(map(len, targets), default=1)
    if network.context and longest > network.context:
        raise BadInput(f"a target has {longest:,} tokens and {model.name} reads at most {network.context:,}.")
    ids = prompter.fit(item, prompt, network.context and network.context - longest + 1).ids
    network.require_rows([*ids, *(id for target in targets for id in target)])

    position = -1 if request.position is None else request.position
    if not -len(ids) <= position < len(ids):
        raise BadInput(f"--position {position} is out of range: this text's are from 0 to {len(ids) - 1:,}.")
    positions = range(len(ids)) if request.each else range(position % len(ids), position % len(ids) + 1)
    listed = len(targets) or min(request.top or network.rows, network.rows)
    if not request.neurons and listed * layers * len(positions) > limits.ROWS_PER_INPUT:
        raise BadInput(f"that would be more than {limits.ROWS_PER_INPUT:,} rows for one text. Lower --top.")
    return Question(ids, positions, targets)


def _readings(job: Job, stream: "Stream", question: Question, layers: list[int], top: int) -> Iterator[Reading]:
    parts = {layer: [part for part in stream.parts[layer] if part.scale] for layer in layers}
    run = stream.record(question.read, question.positions.start, made=[p.writer for ps in parts.values() for p in ps])
    later = [_later_logprobs(stream, question.read, target, layers) for target in question.targets]
    lengths = {module: states.float().norm(dim=1).tolist() for module, states in run.made.items()}
    logits = stream.lens(run, layers)
    for nth, position in enumerate(question.positions):
        for layer in layers:
            distribution = Distribution(next(logits))
            best = distribution.top(min(top or DRAWN_TOKENS, DRAWN_TOKENS) if question.targets else top)
            yield Reading(
                layer,
                position,
                job.model.tokenizer.tokens(best.tolist()),
                distribution.probs[best].tolist(),
                [
                    Tracked(distribution.logprob(ids[0]) + rest[layer], None if ids[1:] else distribution.rank(ids[0]))
                    for ids, rest in zip(question.targets, later, strict=True)
                ],
                distribution.entropy,
                lengths[stream.blocks[layer]][nth],
                {part.kind: abs(part.scale or 0) * lengths[part.writer][nth] for part in parts[layer]},
            )


def _later_logprobs(stream: "Stream", ids: list[int], target: list[int], layers: list[int]) -> dict[int, float]:
    """By layer, the chain rule's terms after the first: P(a b c) = P(a) P(b | a) P(c | a b)."""
    totals = dict.fromkeys(layers, 0.0)
    if len(target) > 1:
        logits = stream.lens(stream.record(ids + target[:-1], len(ids)), layers)
        for id in target[1:]:
            for layer in layers:
                totals[layer] += Distribution(next(logits)).logprob(id)
    return totals


def _with_neurons(job: Job, stream: "Stream", layers: list[int]) -> list[int]:
    found = [layer for layer in layers if stream.neuron_reader(layer)]
    if not found:
        where = stream.name if len(layers) > 1 else f"layer {layers[0]} of {stream.name}"
        raise Error(f"llmscope finds no MLP with one fixed set of neurons in {where}. Leave out --neurons.")
    if missing := len(layers) - len(found):
        job.note("neurons", f"{missing} layers of {stream.name} have experts or no MLP, and are left out.")
    return found


def _neurons(stream: "Stream", question: Question, layers: list[int], top: int) -> list[Neuron]:
    """A neuron's activation is what the MLP's last linear layer reads: after the nonlinearity and any gate."""
    readers = [reader for layer in layers if (reader := stream.neuron_reader(layer))]
    run = stream.record(question.read, question.positions.start, given=readers)
    activations = [stream.network.checked(run.given[reader][0]).cpu().numpy() for reader in readers]
    owners = np.repeat(layers, [len(each) for each in activations])
    indices = np.concatenate([np.arange(len(each)) for each in activations])
    values = np.concatenate(activations)
    order = np.argsort(-np.abs(values), kind="stable")[: top or None]
    return list(map(Neuron, owners[order].tolist(), indices[order].tolist(), values[order].tolist()))
