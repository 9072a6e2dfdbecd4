"""What is to be scored, and how a long text is covered by windows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Sequence(NamedTuple):
    ids: list[int]
    lead: int  # start tokens, which are put before every window
    scored: range  # positions; `len(ids)` stands for whatever comes after the end


class Window(NamedTuple):
    start: int
    scored: range


class Scores(NamedTuple):
    """One entry per scored position."""

    logprob: NDArray[np.float64]
    rank: NDArray[np.float64]  # these three only in detail
    entropy: NDArray[np.float64]
    expected: NDArray[np.float64]  # the likeliest id
    log_mass: NDArray[np.float64]  # [position, group]: the log-probability that the token is in that group


def windows(sequence: Sequence, size: int, stride: int) -> Iterator[Window]:
    """Windows `stride` apart, each scoring what the one before did not reach."""
    length, wanted = len(sequence.ids), sequence.scored
    reached = wanted.start
    for start in range(sequence.lead, length + 1, stride):
        end = start + size - sequence.lead
        # The last window also tells what comes after the text.
        end = min(wanted.stop, end if end < length else length + 1)
        if end > reached:
            yield Window(start, range(reached, end))
            reached = end
        if reached >= wanted.stop:
            return
