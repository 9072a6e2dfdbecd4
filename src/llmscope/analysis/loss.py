"""How surprised is the model by this text?"""

import math
from collections import Counter
from collections.abc import Iterator

from llmscope.analysis.job import Job
from llmscope.analysis.word_loss import boundary_groups, word_losses
from llmscope.core.prompts import Prompt, Prompter
from llmscope.core.tokenizer import Tokenizer
from llmscope.core.windows import Scores, Sequence
from llmscope.errors import BadInput, Error
from llmscope.schema.loss import Loss, Scored, TokenLoss, Totals
from llmscope.schema.requests import Input
from llmscope.schema.results import Event

DEFAULT_WINDOW = 2_048
SHOWN_CONTEXT = 60  # tokens


def run(job: Job, request: Loss) -> Iterator[Event]:
    model = job.model
    # Sums over words, or over different tokens, can only be compared if they cover the whole text.
    prompter = Prompter(model, request, job.note, wants_start=request.by == "word" or not job.same_vocabulary)
    tokenizer, network = prompter.tokenizer, model.network
    window, stride = _windowing(request, network.context, len(prompter.start))
    by_token = request.by == "token" or request.detail
    by_word = request.by == "word" or (request.detail and not job.same_vocabulary)
    groups = boundary_groups(tokenizer, frozenset(model.stop_ids), network.rows) if by_word else None
    if by_word and groups is None:
        job.note("words", f"the tokenizer of {model.name} does not mark word starts: only the plain sum is given.")
    yield job.describe(prompter, network)

    def read(item: Input) -> tuple[Prompt, Sequence]:
        context = item.context if item.context is not None else request.context
        if context:
            prompt = prompter.read_after(context, item, request.exact)
        else:
            prompt = prompter.read(item, for_reply=False, offsets=by_word)
        if request.truncate:
            prompt = prompter.fit(item, prompt, window)
        network.require_rows(prompt.ids)
        subject = [part for part in prompt.subject if part]
        if not subject:
            raise BadInput("the chat has no assistant's turn to score." if item.messages else "the text has no tokens.")
        if subject[0].start == 0 and prompt.ids[0] != tokenizer.start_id:
            remedy = " --bos scores it." if tokenizer.start_id is not None else ""
            job.note("first", f"nothing predicts the first token, so it has no loss.{remedy}")
        # A start token that the text or its template wrote also begins every window.
        lead = prompt.lead or int(prompt.ids[0] == tokenizer.start_id)
        scored = range(max(1, subject[0].start), subject[-1].stop + (groups is not None))
        return prompt, Sequence(prompt.ids, lead, scored)

    from llmscope.core.scoring import score  # torch: only once the model has passed its checks

    texts = list(job.each(read))
    all_scores = yield from score(network, [sequence for _, (_, sequence) in texts], window, stride, by_token, groups)

    for (item, (prompt, sequence)), scores in zip(texts, all_scores, strict=True):
        first = sequence.scored.start
        result = Scored(input=item.number, totals=_totals(tokenizer, prompt, scores, first))
        if by_token:
            positions = [position for part in prompt.subject for position in part]
            result.context = tokenizer.tokens(prompt.ids[max(0, positions[0] - SHOWN_CONTEXT) : positions[0]])
            result.tokens = [_token(tokenizer, prompt, at, scores, at - first) for at in positions]
        if by_word:
            losses = dict(zip(sequence.scored, (0.0 - scores.logprob).tolist(), strict=True))
            masses = None if groups is None else dict(zip(sequence.scored, scores.log_mass.tolist(), strict=True))
            result.words = list(word_losses(tokenizer, prompt, losses, masses))
        yield result


def _windowing(request: Loss, context: int | None, lead: int) -> tuple[int, int]:
    window = request.window or min(context or DEFAULT_WINDOW, DEFAULT_WINDOW)
    if context and window > context:
        raise Error(f"--window {window:,} is more than the {context:,} tokens that this model reads.")
    stride = request.stride or window // 2
    if stride > window - max(1, lead):
        raise Error(f"--stride must be less than the window, {window:,} tokens.")
    return window, stride


def _totals(tokenizer: Tokenizer, prompt: Prompt, scores: Scores, first: int) -> Totals:
    """`first` is the position of the first score."""
    parts = [range(max(first, part.start), part.stop) for part in prompt.subject]
    losses = (0.0 - scores.logprob[at - first] for part in parts for at in part)
    spoken = Counter(
        prompt.ids[at] for part in parts for at in part if not prompt.roles or prompt.roles[at] != "template"
    )
    size = sum(len(tokenizer.written(id)) * count for id, count in spoken.items())
    if not prompt.roles and any(prompt.lead in part for part in parts) and not prompt.text.startswith(" "):
        size -= tokenizer.written(prompt.ids[prompt.lead]).startswith(b" ")  # a space that the tokenizer made up
    return Totals(sum(map(len, parts)), math.fsum(losses), size)


def _token(tokenizer: Tokenizer, prompt: Prompt, position: int, scores: Scores, row: int) -> TokenLoss:
    id = prompt.ids[position]
    if position == 0:
        return TokenLoss(position, id, tokenizer.pieces([id])[0])
    expected = int(scores.expected[row])
    piece, expected_piece = tokenizer.pieces([id, expected])
    loss, rank, entropy = 0.0 - float(scores.logprob[row]), int(scores.rank[row]), float(scores.entropy[row])
    return TokenLoss(position, id, piece, loss, rank, entropy, expected, expected_piece)
