"""The loss of whole words, after Pimentel and Meister (2024), "How to Compute the Probability of a Word".

A token like " cat" says that a word starts, but not that it ends: " cat" may go on to " cats". So

    P(word) = P(its tokens) * P(a word starts next) / P(a word started here)

The divisor takes back what the previous word was already charged for.
"""

import math
import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from llmscope.core.prompts import Prompt
from llmscope.core.tokenizer import Tokenizer
from llmscope.schema.loss import WordLoss

# Groups of tokens, by how they begin. The end of the text belongs to each.
SPACE, ANY_WHITE_SPACE, NO_SPACE, OPENING = range(4)


@lru_cache(maxsize=4)
def boundary_groups(tokenizer: Tokenizer, ends: frozenset[int], rows: int) -> NDArray[np.float32] | None:
    """[group, token], or None if no token begins with a space."""
    firsts = [(piece or b"")[:1] for piece in tokenizer.vocabulary[:rows]]
    groups = np.zeros((4, rows), dtype=np.float32)
    groups[SPACE, : len(firsts)] = [first == b" " for first in firsts]
    groups[ANY_WHITE_SPACE, : len(firsts)] = [first.isspace() for first in firsts]
    groups[NO_SPACE] = groups[OPENING] = 1 - groups[SPACE]
    if not groups[SPACE].any():
        return None
    known_ends = [end for end in ends if end < rows]
    groups[:, known_ends] = 1
    # Before a text's first word the authors' code counts the end twice (0.002 nats in GPT-2). So does this,
    # so that its numbers can be set beside published ones.
    groups[OPENING, known_ends] = 2
    return groups


def word_losses(
    tokenizer: Tokenizer, prompt: Prompt, losses: dict[int, float], log_masses: dict[int, list[float]] | None
) -> Iterator[WordLoss]:
    """`losses` and `log_masses` are by position; the second gives each group's chance of coming there."""
    for (start, end), subject in zip(prompt.spans, prompt.subject, strict=True):
        words = list(re.compile(r"\S+").finditer(prompt.text, start, end))
        overlaps = [prompt.positions(*word.span()) for word in words]
        for n, (word, own) in enumerate(zip(words, overlaps, strict=True)):
            after_previous = overlaps[n - 1].stop if n else subject.start
            next_start = overlaps[n + 1].start if n + 1 < len(words) else own.stop
            tokens = range(min(own.start, after_previous), own.stop)  # with the white space before the word
            shared = own.start < after_previous or next_start < own.stop  # a token that spans two words
            result = WordLoss(
                word[0], word.start() - prompt.origin, word.end() - prompt.origin, len(tokens), None, None
            )
            if own and not shared and all(at in losses for at in tokens) and not _cut_off(prompt, own, word.start()):
                result.uncorrected = math.fsum(losses[at] for at in tokens)
                if log_masses is not None:
                    first = tokenizer.pieces([prompt.ids[tokens.start]])[0][:1]
                    unspaced = OPENING if tokens.start == prompt.lead else NO_SPACE
                    group = SPACE if first == b" " else ANY_WHITE_SPACE if first.isspace() else unspaced
                    # A line's last word ends with the same event that the next line's first one starts with.
                    following = b"".join(tokenizer.pieces(prompt.ids[tokens.stop : tokens.stop + 1]))[:1]
                    ending = ANY_WHITE_SPACE if following.isspace() and following != b" " else SPACE
                    result.loss = result.uncorrected - log_masses[tokens.stop][ending] + log_masses[tokens.start][group]
            yield result


def _cut_off(prompt: Prompt, tokens: range, start: int) -> bool:
    """Whether the word's beginning has no token: truncated, or dropped by the tokenizer."""
    return prompt.starts[tokens.start - prompt.lead] > start
