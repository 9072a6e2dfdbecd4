"""A corpus as tokens: shuffled batches to learn from, and held-out texts to be scored."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from llmscope.core.prompts import Prompter
from llmscope.core.windows import Sequence, windows
from llmscope.errors import BadInput, Error
from llmscope.schema.requests import Input

Ids = NDArray[np.int64]
UNSCORED = -1


class Example(NamedTuple):
    ids: Ids  # [position], or [sequence, position] in a batch
    targets: Ids  # the token that follows each position, or UNSCORED


class Passage(NamedTuple):
    sequence: Sequence
    positions: list[int]  # whose tokens count


def passage(prompter: Prompter, item: Input) -> Passage:
    """What `loss` scores of a text or a chat: in a chat, the assistant's turns."""
    try:
        prompt = prompter.read(item, for_reply=False)
    except BadInput as error:
        raise Error(f"input {item.number}: {error}") from None
    positions = [at for part in prompt.subject for at in part if at]
    if item.messages and not positions:
        raise Error(f"input {item.number}: the chat has no assistant's turn to learn from. Add one, or remove it.")
    lead = prompt.lead or int(prompt.ids[:1] == [prompter.tokenizer.start_id])
    scored = range(positions[0], positions[-1] + 1) if positions else range(0)
    return Passage(Sequence(prompt.ids, lead, scored), positions)


class Examples:
    targets: Ids  # every token that is learned, once
    largest_id: int
    longest: int  # positions in an example
    per_pass: int  # examples in one pass over the corpus

    def one_pass(self, generator: np.random.Generator) -> Iterator[Example]:
        raise NotImplementedError

    def batches(self, size: int, seed: int) -> Iterator[Example]:
        """Without end. Short examples are padded on the right, where a causal model never looks back from."""
        generator = np.random.default_rng(seed)

        def shuffled() -> Iterator[Example]:
            while True:
                yield from self.one_pass(generator)

        examples = shuffled()
        while True:
            chosen = list(islice(examples, size))
            shape = size, max(len(example.ids) for example in chosen)
            batch = Example(np.zeros(shape, np.int64), np.full(shape, UNSCORED, np.int64))
            for row, (ids, targets) in enumerate(chosen):
                batch.ids[row, : len(ids)], batch.targets[row, : len(ids)] = ids, targets
            yield batch

    def frequency_loss(self, held_out: list[Passage], vocabulary: int) -> float:
        """The loss of guessing each token by how often it occurs. Each count has 1 added, so none is impossible."""
        counts = np.bincount(self.targets, minlength=vocabulary) + 1
        ids = [each.sequence.ids[at] for each in held_out for at in each.positions]
        return float(-np.log(counts / counts.sum())[ids or self.targets].mean())


class Texts(Examples):
    """Documents joined in a ring, an end token after each. Every pass cuts the ring at other places."""

    def __init__(self, prompter: Prompter, items: list[Input], window: int) -> None:
        end, ring = prompter.tokenizer.end_id, []
        for item in items:
            if ids := prompter.read(item, offsets=False).ids[len(prompter.start) :]:
                ring += ids if end in (None, ids[-1]) else [*ids, end]
        self.targets = np.array(ring, np.int64)
        self.largest_id = max(ring, default=0)
        self._start = np.array(prompter.start, np.int64)  # begins every window, as it does when a text is scored
        self._length = max(1, min(window - len(self._start), len(ring)))
        self.longest = len(self._start) + self._length
        self.per_pass = -(-len(ring) // self._length)

    def one_pass(self, generator: np.random.Generator) -> Iterator[Example]:
        shift = generator.integers(len(self.targets))
        read = self._length + 1
        for nth in generator.permutation(self.per_pass):
            stretch = self.targets.take(shift + nth * self._length + np.arange(read), mode="wrap")
            ids = np.concatenate([self._start, stretch])
            targets = ids[1:].copy()
            targets[: len(self._start)] = UNSCORED  # a window starts anywhere, so nothing predicts its first token
            yield Example(ids[:-1], targets)


class Chats(Examples):
    """Each chat by itself, a long one in overlapping windows. Only the assistant's tokens are targets."""

    def __init__(self, prompter: Prompter, items: list[Input], window: int) -> None:
        self._examples = [example for item in items for example in _windowed(passage(prompter, item), window)]
        targets = np.concatenate([example.targets for example in self._examples])
        self.targets = targets[targets != UNSCORED]
        self.largest_id = int(max(targets.max(), *(example.ids.max() for example in self._examples)))
        self.longest = max(len(example.ids) for example in self._examples)
        self.per_pass = len(self._examples)

    def one_pass(self, generator: np.random.Generator) -> Iterator[Example]:
        return (self._examples[nth] for nth in generator.permutation(self.per_pass))


def _windowed(chat: Passage, window: int) -> Iterator[Example]:
    ids, lead, _ = chat.sequence
    wanted = set(chat.positions)
    for start, scored in windows(chat.sequence, window, window // 2):
        read = ids[:lead] + ids[start : scored.stop - 1]
        targets = [ids[at] if at in wanted else UNSCORED for at in scored]
        if max(targets) != UNSCORED:
            yield Example(np.array(read), np.array([UNSCORED] * (len(read) - len(targets)) + targets))
