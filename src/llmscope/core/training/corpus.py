"""Setting some of a corpus aside, to measure the model on text that it never learns from."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from llmscope.schema.requests import Input

SHARE = 0.05
PASSAGES = 100  # that a corpus is cut into, as far as these two lengths allow
SHORTEST, LONGEST = 200, 1_000  # characters


class Corpus(NamedTuple):
    learned: list[Input]
    held_out: list[Input]

    def held_out_lines(self) -> bytes:
        """As JSON Lines that `loss` reads."""
        rows = [{"messages": item.messages} if item.messages else {"text": item.text} for item in self.held_out]
        return msgspec.json.Encoder().encode_lines(rows)


def texts_of(item: Input) -> list[str]:
    return [message.content for message in item.messages] if item.messages else [item.text]


def characters(items: list[Input]) -> int:
    return sum(len(text) for item in items for text in texts_of(item))


def split(items: list[Input], share: float | None, most: int) -> Corpus:
    """Hold out evenly spaced passages, or whole chats. With no `share`, about `most` characters at most.

    They are not taken from the end: the end is seldom typical, and it is where people add what they want learned.
    """
    size = characters(items)
    length = min(max(size // PASSAGES, SHORTEST), LONGEST)
    cut = [[item] if item.messages else [Input(item.number, t) for t in _passages(item.text, length)] for item in items]
    count = sum(map(len, cut))
    if share is None:
        wanted = max(int(count * min(SHARE, most / (size or 1))), count * SHARE >= 1)
    else:
        wanted = max(int(count * share), share > 0 and count > 1)
    chosen = {int((nth + 0.5) * (count - 1) / wanted) for nth in range(wanted)}

    corpus, first = Corpus([], []), 0
    for item, parts in zip(items, cut, strict=True):
        kept: list[Input] = []
        for at, part in enumerate(parts, first):
            (corpus.held_out if at in chosen and "".join(texts_of(part)).strip() else kept).append(part)
        if kept:
            corpus.learned.append(item if item.messages else Input(item.number, "".join(part.text for part in kept)))
        first += len(parts)
    return corpus


def _passages(text: str, length: int) -> Iterator[str]:
    """Each ends at the first line break after `length` characters; failing that, before a space."""
    start = 0
    while start < len(text):
        near, far = start + length, start + 2 * length
        end = text.find("\n", near, far) + 1 or max(text.find(" ", near, far), near)
        end = len(text) if len(text) - end < length // 2 else end
        yield text[start:end]
        start = end
