"""Running many sequences through a network with little padding."""

from collections.abc import Generator, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from llmscope.core.network import Network
from llmscope.schema.results import Progress

HEAD_ROWS = 128  # positions whose full logits exist at once


def batches(lengths: list[int], budget: int) -> Iterator[list[int]]:
    """Indices grouped by length, each group within `budget` tokens once padded. Content alone decides."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > budget:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def hidden_states(
    network: Network, sequences: list[list[int]], firsts: list[int]
) -> Generator[Progress, None, list[Tensor]]:
    """`Network.hidden` for any number of sequences, a batch per step."""
    lengths = [len(ids) for ids in sequences]
    states: dict[int, Tensor] = {}
    done, total = 0, sum(lengths)
    for batch in batches(lengths, network.batch_tokens):
        if done:
            yield Progress(done / total)
        hidden = network.hidden([sequences[i] for i in batch], [firsts[i] for i in batch])
        states.update(zip(batch, hidden, strict=True))
        done += sum(lengths[i] for i in batch)
    return [states[index] for index in range(len(sequences))]


def logit_rows(network: Network, states: list[Tensor]) -> Iterator[NDArray[np.floating]]:
    """The logits of every position in `states`, in order, made a block at a time."""
    for block in torch.cat(states).split(HEAD_ROWS) if states else ():
        yield from network.logits(block).cpu().numpy()
