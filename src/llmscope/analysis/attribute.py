"""Why this token?"""

from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, NamedTuple

from llmscope.analysis.job import Job
from llmscope.core.prompts import Prompter, remark, spelled, word_ids
from llmscope.errors import BadInput
from llmscope.schema.attribute import EACH_TOKENS, Attribute, Attributed
from llmscope.schema.requests import Input
from llmscope.schema.results import Event, Failure, Progress, label

if TYPE_CHECKING:
    from llmscope.core.stream import Stream


class Question(NamedTuple):
    ids: list[int]
    lead: int  # tokens put before the text
    target: int | None  # None: the likeliest
    versus: int | None
    source: list[int] | None
    baseline: int | None


def run(job: Job, request: Attribute) -> Iterator[Event]:
    prompter, network = Prompter(job.model, request, job.note), job.model.network
    from llmscope.core.stream import Stream  # torch: only once the model has passed its checks

    stream = Stream(network)
    yield job.describe(prompter, network)
    for nth, (item, question) in enumerate(job.each(lambda item: _ask(job, prompter, request, item))):
        steps = _attribute(job, stream, request, item, question)
        try:
            for event in steps:
                yield Progress((nth + event.done) / len(job.inputs)) if isinstance(event, Progress) else event
        except BadInput as error:
            yield Failure(item.number, str(error))


def _ask(job: Job, prompter: Prompter, request: Attribute, item: Input) -> Question:
    model, network = job.model, job.model.network
    prompt = prompter.fit(item, prompter.read(item), network.context)
    if prompt.text.endswith(" ") and not request.chat:
        job.note("space", "the prompt ends in a space, which usually belongs to the next token.", item.number)

    def token(flag: str, word: str | None, before: str | None) -> int | None:
        if word is None:
            return None
        ids = word_ids(model, word, before, request.exact, request.special)
        remark(model, job.note, item, word, ids, request.special)
        network.require_rows(ids)
        if len(ids) > 1:
            first = label(model.tokenizer.pieces(ids)[0])
            raise BadInput(
                f"{flag} {word!r} is {len(ids)} tokens in {model.name} ({spelled(model, ids[:8])}), and has to "
                f"be one. For the first, use --exact {flag} {first!r}."
            )
        return ids[0]

    source = None
    if request.source:
        source = prompter.fit(item, prompter.read(Input(item.number, request.source)), network.context).ids
        if len(source) != len(prompt.ids):
            raise BadInput(
                f"the prompt has {len(prompt.ids):,} tokens and --source has {len(source):,}, but patching goes "
                "position by position. Reword one; `llmscope tokenize` shows the cuts."
            )
        if source == prompt.ids:
            job.note("source", "--source has the same tokens as the prompt, so patching changes nothing.", item.number)
    if request.each and len(prompt.ids) > EACH_TOKENS:
        raise BadInput(f"--each patches at most {EACH_TOKENS} tokens, and this text has {len(prompt.ids):,}.")
    if request.method == "gradient" and len(prompt.ids) == prompt.lead:
        raise BadInput("the text has no tokens to give an effect to. Give some text.")
    network.require_rows(prompt.ids + (source or []))
    target, versus = token("--target", request.target, prompt.text), token("--versus", request.versus, prompt.text)
    baseline = token("--baseline", request.baseline or " ", None) if request.method == "gradient" else None
    return Question(prompt.ids, prompt.lead, target, versus, source, baseline)


def _attribute(
    job: Job, stream: "Stream", request: Attribute, item: Input, question: Question
) -> Generator[Progress | Attributed, None, None]:
    from llmscope.core import direct, gradients, interventions
    from llmscope.core.metric import Metric
    from llmscope.core.stream import Recording, Stream

    ids, tokenizer = question.ids, job.model.tokenizer
    record: Callable[[Stream, list[int]], Recording] = Stream.record
    if request.method != "gradient" and not request.each:
        record = direct.record_writes if request.method == "direct" else interventions.record_parts
    run = record(stream, ids)
    [logits] = stream.network.logits(run.hidden[-1:])
    target = int(logits.argmax()) if question.target is None else question.target
    if target == question.versus:
        raise BadInput(f"the target and --versus are both {spelled(job.model, [target])}. Give another --target.")
    explained = [target] if question.versus is None else [target, question.versus]
    metric = Metric(stream, explained, logits)

    other_value = None
    if request.method == "direct":
        effects = direct.direct(stream, ids, run, metric)
    elif (baseline := question.baseline) is not None:
        integral = yield from gradients.integrated_gradients(stream, ids, question.lead, metric, baseline)
        effects, other_value = integral.effects, integral.start
        if integral.doubt > gradients.TOLERANCE:
            job.note(
                "rough", f"the model's output changes abruptly: effects may be {integral.doubt:.0%} off.", item.number
            )
    else:
        source = record(stream, question.source) if question.source else None
        if source:
            other_value = Metric(stream, explained, stream.network.logits(source.hidden[-1:])[0]).value
        sites = interventions.stream_sites(stream, len(ids)) if request.each else interventions.part_sites(stream, run)
        effects = yield from interventions.sweep(stream, ids, run, metric, sites, source)
    yield Attributed(
        input=item.number,
        prompt=tokenizer.tokens(ids),
        explained=tokenizer.tokens(explained),
        value=metric.value,
        effects=effects,
        source=tokenizer.tokens(question.source) if question.source else None,
        baseline=None if question.baseline is None else tokenizer.tokens([question.baseline]),
        other_value=other_value,
    )
