"""What does the model write next?"""

import codecs
import math
from collections.abc import Iterator
from itertools import cycle, groupby, islice
from typing import TYPE_CHECKING

from llmscope.analysis.job import Job
from llmscope.core.prompts import Prompter
from llmscope.core.sampling import Distribution, generator_for
from llmscope.core.tokenizer import Tokenizer
from llmscope.errors import BadInput
from llmscope.schema import limits
from llmscope.schema.generate import Generate, Generated, Sample, Step, StopReason, Written
from llmscope.schema.requests import Input
from llmscope.schema.results import Event, Progress

if TYPE_CHECKING:
    from llmscope.core.network import Network

ROWS = 64  # continuations written side by side
CACHED_TOKENS = 8_192  # in the key/value cache, over all rows
ROUND = 512  # continuations that are sorted into batches together
READ_BATCHES = 4  # a batch's prompts are read in one pass, of at most this many times the usual size
STEP_COST = 16  # prompt tokens that take as long as a decoding step
GUESSED, RECALLED = 4, 4_096  # tokens read ahead, and how far back they are looked for


def run(job: Job, request: Generate) -> Iterator[Event]:
    prompter, network = Prompter(job.model, request, job.note), job.model.network
    tokenizer = prompter.tokenizer
    ends = job.model.stop_ids
    yield job.describe(prompter, network)

    def read(item: Input) -> list[int]:
        ids = prompter.fit(item, prompter.read(item), network.context, room=request.max_tokens).ids
        network.require_rows(ids)
        steps = request.samples * min(request.max_tokens, network.context or request.max_tokens)
        if steps * ((request.top or network.rows) if request.trace else 1) > 4 * limits.ROWS_PER_INPUT:
            raise BadInput("that is too much for one text. Lower --samples, --max-tokens or --top.")
        return ids

    prompts = list(job.each(read))
    streaming = len(prompts) == request.samples == len(request.models) == 1
    done, total = 0.0, len(prompts) * request.samples
    per_round = max(1, ROUND // request.samples)
    for first in range(0, len(prompts), per_round):
        drafts = {
            item.number: [Draft(request, tokenizer, item.number, k, ids) for k in range(1, request.samples + 1)]
            for item, ids in prompts[first : first + per_round]
        }
        for batch in _batches([draft for each in drafts.values() for draft in each], request, network):
            for step in _write(network, batch, request, ends):
                if streaming and (spans := batch[0].release()):
                    yield Written(spans)
                yield Progress((done + len(batch) * step / request.max_tokens) / total)
            done += len(batch)
        for number, samples in drafts.items():
            yield Generated(input=number, samples=[draft.sample() for draft in samples])
            if any(draft.stop_reason == "context" for draft in samples):
                job.note("context", f"stopped at the end of the context, {network.context:,} tokens.", number)


class Draft:
    """One continuation while it is being written."""

    def __init__(self, request: Generate, tokenizer: Tokenizer, input: int, sample: int, prompt: list[int]) -> None:
        self.input, self.prompt = input, prompt
        self.ids: list[int] = []
        self.stop_reason: StopReason | None = None
        self._request, self._tokenizer = request, tokenizer
        self._generator = generator_for(request.seed or 0, input, sample)
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._logprobs: list[float] = []
        self._steps: list[Step] = []
        self._text = ""
        self._probs: list[float] = []  # for each character, that of the token that completed it
        self._released = 0

    def extend(self, own: Distribution, distribution: Distribution, ends: set[int]) -> None:
        """Draw from `distribution`; `own` is the same before temperature and filters."""
        id = distribution.draw(self._generator)
        self.ids.append(id)
        self._logprobs.append(own.logprob(id))
        if self._request.trace:
            self._steps.append(self._step(own, distribution, id))
        if id in ends:
            return self.finish("end_of_text")
        known = len(self._text)
        self._add(self._decoder.decode(self._tokenizer.written(id)))
        found = [self._text.find(stop, max(0, known - len(stop))) for stop in self._request.stops]
        if stops := [at for at in found if at >= 0]:
            self._text, self.stop_reason = self._text[: min(stops)], "stop"
        elif len(self.ids) == self._request.max_tokens:
            self.finish("max_tokens")
        return None

    def finish(self, reason: StopReason) -> None:
        self._add(self._decoder.decode(b"", final=True))
        self.stop_reason = reason

    def release(self) -> list[tuple[str, float]]:
        """The new text that can no longer turn out to be the start of a stop string."""
        stops = [] if self.stop_reason else self._request.stops
        held = max((n for stop in stops for n in range(1, len(stop)) if self._text.endswith(stop[:n])), default=0)
        start, self._released = self._released, len(self._text) - held
        return self._spans(start, self._released)

    def sample(self) -> Sample:
        assert self.stop_reason
        tokens = self._tokenizer.tokens(self.ids)
        return Sample(tokens, self._logprobs, self._spans(0, len(self._text)), self.stop_reason, self._steps)

    def _add(self, text: str) -> None:
        if text:
            self._text += text
            self._probs += [math.exp(self._logprobs[-1])] * len(text)

    def _spans(self, start: int, end: int) -> list[tuple[str, float]]:
        runs = groupby(range(start, end), self._probs.__getitem__)
        return [("".join(self._text[at] for at in run), prob) for prob, run in runs]

    def _step(self, own: Distribution, distribution: Distribution, id: int) -> Step:
        top = own.candidates(self._request.top, self._tokenizer)
        top.sampled = distribution.sampled[top.tokens.ids].tolist()
        kept = distribution.kept
        cut = 0.0 if kept is None else max(0.0, 1 - float(distribution.probs[kept].sum()))
        return Step(own.rank(id), float(distribution.sampled[id]), distribution.kept_count, cut, top)


def _batches(drafts: list[Draft], request: Generate, network: "Network") -> Iterator[list[Draft]]:
    """Prompts of about one length. They are padded only as far as that costs less than steps of their own."""
    batch: list[Draft] = []
    lengths: dict[int, int] = {}  # of the batch's prompts
    for draft in sorted(drafts, key=lambda draft: len(draft.prompt)):
        length = len(draft.prompt)
        longest = min(length + request.max_tokens, network.context or math.inf)
        padding = len(lengths) * length - sum(lengths.values())
        fits = len(batch) < min(ROWS, CACHED_TOKENS // longest)
        fits &= draft.input in lengths or (len(lengths) + 1) * length <= READ_BATCHES * network.batch_tokens
        if fits and padding:
            has_room = longest == length + request.max_tokens  # padding counts towards the context
            fits = has_room and padding <= STEP_COST * (request.max_tokens - 1) and network.decoder.pads
        if batch and not fits:
            yield batch
            batch, lengths = [], {}
        batch.append(draft)
        lengths[draft.input] = length
    if batch:
        yield batch


def _write(network: "Network", drafts: list[Draft], request: Generate, ends: set[int]) -> Iterator[int]:
    """Decode until every draft has stopped, yielding after each step how many tokens each has."""
    # Samples of one prompt share a row until their first token is drawn.
    prompts = {draft.input: draft.prompt for draft in drafts}
    sequences, rows = list(prompts.values()), [list(prompts).index(draft.input) for draft in drafts]
    decoding, filters, temperature = network.decoder.begin(), request.filters, request.temperature or 0.0
    while drafts:
        if len(sequences[0]) == network.context:
            for draft in drafts:
                draft.finish("context")
            yield request.max_tokens
            return
        # A pass takes no longer for a few tokens than for one, so a lone draft also reads what may well come next.
        guess = _guess(sequences[0], request.max_tokens - len(drafts[0].ids), network) if len(drafts) == 1 else []
        logits = decoding.advance([ids + guess for ids in sequences], last=1 + len(guess))
        own = [Distribution(row) for row in logits.cpu().numpy()]
        plain = temperature == 1 and not filters
        drawn = own if plain else [Distribution(each.logits, temperature, filters) for each in own]
        for draft, row in zip(drafts, rows, strict=True):
            draft.extend(own[row], drawn[row], ends)
        for row, guessed in enumerate(guess, 1):
            if drafts[0].stop_reason or drafts[0].ids[-1] != guessed:
                break
            drafts[0].extend(own[row], drawn[row], ends)
        yield len(drafts[0].ids)

        rows = [row for draft, row in zip(drafts, rows, strict=True) if not draft.stop_reason]
        drafts = [draft for draft in drafts if not draft.stop_reason]
        if drafts and rows != list(range(len(sequences))):
            decoding.keep_rows(rows)
        sequences, rows = [draft.prompt + draft.ids for draft in drafts], list(range(len(drafts)))


def _guess(ids: list[int], wanted: int, network: "Network") -> list[int]:
    """What followed the last two tokens when they last occurred. It changes no draw: a wrong guess is dropped."""
    room = min(GUESSED, wanted - 1, network.context - len(ids) - 1 if network.context else GUESSED)
    for at in range(len(ids) - 2, max(0, len(ids) - RECALLED), -1):
        if ids[at] == ids[-1] and ids[at - 1] == ids[-2]:
            return list(islice(cycle(ids[at + 1 :]), room)) if network.decoder.rewinds else []
    return []
