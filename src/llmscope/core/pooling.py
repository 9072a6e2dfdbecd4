"""From the states of a text's tokens to one vector."""

import math
from collections.abc import Callable, Generator

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from llmscope.core.batching import batches
from llmscope.core.body import Body
from llmscope.core.files import Files
from llmscope.core.sentences import Dense, Recipe
from llmscope.schema.results import Progress

Pooled = Generator[Progress, None, NDArray[np.float32]]


def _later_weigh_more(states: Tensor) -> Tensor:
    weights = torch.arange(1, len(states) + 1).to(states)
    return weights @ states / weights.sum()


POOLS: dict[str, Callable[[Tensor], Tensor]] = {  # [position, d_model] -> [d_model]
    "cls": lambda states: states[0],
    "max": lambda states: states.amax(0),
    "mean": lambda states: states.mean(0),
    "mean_sqrt_len_tokens": lambda states: states.sum(0) / math.sqrt(len(states)),
    "weightedmean": _later_weigh_more,
    "lasttoken": lambda states: states[-1],
}


def layer_means(body: Body, sequences: list[list[int]], spans: list[range], layers: list[int]) -> Pooled:
    """The mean of the residual stream over each sequence's span: [sequence, layer, d_model]."""
    if body.causal:  # what comes after a span cannot change it
        sequences = [ids[: span.stop] for ids, span in zip(sequences, spans, strict=True)]

    def means(batch: list[int]) -> Tensor:
        streams = body.residuals([sequences[at] for at in batch], layers)
        return torch.stack(
            [
                torch.stack([stream[row, spans[at].start : spans[at].stop].mean(0) for stream in streams])
                for row, at in enumerate(batch)
            ]
        )

    return _in_batches(body, sequences, means)


class SentenceEncoder:
    def __init__(self, body: Body, files: Files, recipe: Recipe) -> None:
        self._body, self._recipe = body, recipe
        self._steps = [_dense(files, step) if step else functional.normalize for step in recipe.steps]

    def encode(self, sequences: list[list[int]]) -> Pooled:
        """[sequence, 1, dimension]"""
        return _in_batches(self._body, sequences, lambda batch: self._vectors([sequences[at] for at in batch])[:, None])

    @torch.inference_mode()
    def _vectors(self, sequences: list[list[int]]) -> Tensor:
        body, recipe = self._body, self._recipe
        if body.causal:
            output = body.module.base_model(input_ids=body.tensor(sequences), use_cache=False)
        else:
            output = body.run(sequences)
        states = body.checked(output.last_hidden_state)  # [sequence, position, d_model]
        unpadded = (own[: len(ids)] for own, ids in zip(states, sequences, strict=True))
        vectors = torch.stack([torch.cat([POOLS[mode](own) for mode in recipe.poolings]) for own in unpadded])
        vectors = vectors.float().cpu()
        for step in self._steps:
            vectors = step(vectors)
        return vectors[:, : recipe.dimensions]


def _dense(files: Files, dense: Dense) -> Callable[[Tensor], Tensor]:
    path, activation = files.folder / dense.weights, getattr(torch.nn, dense.activation)()
    try:
        stored = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        weights = {name: tensor.float() for name, tensor in stored.items()}
        matrix, bias, shortcut = weights["linear.weight"], weights.get("linear.bias"), weights.get("residual.weight")
    except Exception as error:  # each library has its own
        raise files.damaged(dense.weights, error) from error

    def apply(vectors: Tensor) -> Tensor:
        output: Tensor = activation(functional.linear(vectors, matrix, bias))
        if dense.residual:
            return output + (vectors if shortcut is None else functional.linear(vectors, shortcut))
        return output

    return apply


def _in_batches(body: Body, sequences: list[list[int]], pool: Callable[[list[int]], Tensor]) -> Pooled:
    """What `pool` makes of each batch of indices, back in the sequences' order."""
    lengths = [len(ids) for ids in sequences]
    vectors: dict[int, NDArray[np.float32]] = {}
    done = 0
    for batch in batches(lengths, body.batch_tokens):
        if done:
            yield Progress(done / sum(lengths))
        vectors.update(zip(batch, pool(batch).float().cpu().numpy(), strict=True))
        done += sum(lengths[at] for at in batch)
    return np.array([vectors[at] for at in range(len(sequences))], np.float32)
