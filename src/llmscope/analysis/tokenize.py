"""How is this text cut into tokens?"""

import re
from collections.abc import Iterator

from llmscope.analysis.job import Job
from llmscope.core.hidden import hides_something
from llmscope.core.prompts import Prompter
from llmscope.core.tokenizer import Tokenizer
from llmscope.errors import BadInput
from llmscope.schema import limits
from llmscope.schema.requests import Input
from llmscope.schema.results import Event
from llmscope.schema.tokenize import Tokenize, Tokenized

SEAM_SEARCH = 20_000  # how far from a part's end to look for a place to stop
LONGEST_TRACE = 100_000  # characters


def run(job: Job, request: Tokenize) -> Iterator[Event]:
    prompter = Prompter(job.model, request, job.note)
    context = job.model.context if request.truncate else None
    yield job.describe(prompter)

    def tokenize(item: Input) -> Tokenized:
        if request.show == "text":
            return _decode(prompter.tokenizer, item)
        if any(map(hides_something, [item.text, *(message.content for message in item.messages or ())])):
            job.note("hidden", "there is more in this text than meets the eye. `llmscope scan` shows it.", item.number)
        if request.show == "trace":
            return _trace(prompter, item)
        return _encode(prompter, request, item, context)

    for _, result in job.each(tokenize):
        yield result


def _encode(prompter: Prompter, request: Tokenize, item: Input, context: int | None) -> Tokenized:
    tokenizer, unread = prompter.tokenizer, 0
    if item.more:
        cut = tokenizer.seam(item.text, max(0, len(item.text) - SEAM_SEARCH)) or 0
        unread = len(item.text) - cut
        if unread > limits.TEXT_CHARACTERS:
            raise BadInput(f"the text runs on for more than {limits.TEXT_CHARACTERS:,} characters with no break.")
        item = Input(item.number, item.text[:cut], offset=item.offset, more=True)
        if not cut:
            return Tokenized(input=item.number, unread=unread, count=0, tokens=tokenizer.tokens([]))
    closing = [] if item.more else prompter.closing

    if request.show != "tokens" and not (request.chat or request.truncate):  # offsets cost time
        ids = prompter.read(item, offsets=False).ids + closing
        tokens = tokenizer.tokens(ids) if request.show == "ids" else None
        return Tokenized(input=item.number, unread=unread, count=len(ids), tokens=tokens)

    prompt = prompter.read(item)
    if context and prompt.ids:
        prompt = prompter.fit(item, prompt, context - len(closing))
    starts, ends = (
        [*[None] * prompt.lead, *(item.offset + at for at in offsets), *[None] * len(closing)]
        for offsets in (prompt.starts, prompt.ends)
    )
    tokens = tokenizer.tokens(prompt.ids + closing)
    return Tokenized(
        input=item.number, unread=unread, count=len(tokens), tokens=tokens, starts=starts, ends=ends, roles=prompt.roles
    )


def _decode(tokenizer: Tokenizer, item: Input) -> Tokenized:
    numbers = re.findall(r"[^\s,\[\]]+", item.text)
    for number in numbers:
        if not (number.isascii() and number.isdecimal() and len(number) < 20):
            raise BadInput(f"--decode takes token ids, and {number[:20]!r} is not one.")
    ids = list(map(int, numbers))
    tokenizer.require_tokens(ids)
    return Tokenized(input=item.number, count=len(ids), decoded=tokenizer.decode(ids))


def _trace(prompter: Prompter, item: Input) -> Tokenized:
    if len(item.text) > LONGEST_TRACE:
        raise BadInput(f"--trace takes at most {LONGEST_TRACE:,} characters. Give it a few words.")
    count = len(prompter.read(item, offsets=False).ids)
    return Tokenized(input=item.number, count=count, words=prompter.tokenizer.trace(item.text))
