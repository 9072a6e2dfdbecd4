"""Ablation and patching: replace one thing inside the model, and see how the metric moves.

The changes within a layer run as one batch, a change to a row, and start from the stream as the
layers below left it.
"""

from collections.abc import Generator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from llmscope.core.anatomy import first_of
from llmscope.core.metric import Metric
from llmscope.core.stream import Recording, Stream
from llmscope.errors import Error
from llmscope.schema.attribute import Effect
from llmscope.schema.results import Progress

ALL = slice(None)


class Site(NamedTuple):
    """Some of the [position, width] values that a module is given or makes."""

    effect: Effect
    module: nn.Module
    is_input: bool = False
    positions: slice = ALL
    columns: slice = ALL

    def values_in(self, run: Recording) -> Tensor:
        return (run.given if self.is_input else run.made)[self.module][self.positions, self.columns]


def record_parts(stream: Stream, ids: list[int]) -> Recording:
    parts = stream.require_parts()
    projections = [part.projection for part in parts if part.heads and part.projection]
    return stream.record(ids, 0, projections, [part.writer for part in parts if not part.heads])


def part_sites(stream: Stream, run: Recording) -> list[list[Site]]:
    """By layer: each head's output before it is projected, and all that each other part writes."""
    layers = []
    for layer, parts in enumerate(stream.parts):
        sites = []
        for part in parts:
            if part.heads and part.projection:
                width = run.given[part.projection].shape[1] // part.heads
                sites += [
                    Site(
                        Effect("head", layer, head), part.projection, True, ALL, slice(head * width, (head + 1) * width)
                    )
                    for head in range(part.heads)
                ]
            else:
                sites.append(Site(Effect(part.kind, layer), part.writer))
        layers.append(sites)
    return layers


def stream_sites(stream: Stream, length: int) -> list[list[Site]]:
    """By layer: the stream after that block, at each position."""
    return [
        [Site(Effect("stream", layer, position=at), block, positions=slice(at, at + 1)) for at in range(length)]
        for layer, block in enumerate(stream.blocks)
    ]


def sweep(
    stream: Stream, ids: list[int], run: Recording, metric: Metric, layers: list[list[Site]], source: Recording | None
) -> Generator[Progress, None, list[Effect]]:
    """The metric's change when each site gets its values from `source`, or zeros if there is none."""
    rows, depth, reuse = max(1, stream.network.batch_tokens // len(ids)), len(layers), True

    def changes(layer: int, sites: list[Site], known: int) -> Generator[Progress, None, list[float]]:
        # A first row with no change shows that the shortcuts are faithful, and takes their rounding out of the rest.
        batch: list[Site | None] = [None, *sites]
        values: list[float] = []
        for start in range(0, len(batch), rows):
            values += _measure(stream, ids, run, metric, known, batch[start : start + rows], source)
            metric.require(values[0], "in a batch")
            yield Progress(1 - (1 - (layer + len(values) / len(batch)) / depth) ** 2)  # later layers cost less
        return [value - values[0] for value in values[1:]]

    for layer, every in enumerate(layers):
        # Before the first token in which the source differs, there is nothing to change.
        sites = [site for site in every if not (source and torch.equal(site.values_in(source), site.values_in(run)))]
        known = layer if every[0].module is stream.blocks[layer] else layer - 1
        try:
            effects = yield from changes(layer, sites, known if reuse else -1)
        except Error:
            if not reuse or known < 0:
                raise
            reuse = False  # its blocks pass on more than the stream, such as shared keys and values
            effects = yield from changes(layer, sites, -1)
        for site, effect in zip(sites, effects, strict=True):
            site.effect.effect = effect
    return [site.effect for sites in layers for site in sites]


@torch.inference_mode()
def _measure(
    stream: Stream,
    ids: list[int],
    run: Recording,
    metric: Metric,
    known: int,  # the last block whose output in `run` still holds, or -1
    batch: list[Site | None],
    source: Recording | None,
) -> list[float]:
    def replace(row: int, site: Site, states: Tensor) -> None:
        # Some modules put batch and position on one axis.
        own = states[row] if states.ndim == 3 else states[row * len(ids) : (row + 1) * len(ids)]
        own[site.positions, site.columns] = site.values_in(source) if source else 0

    def before(row: int, site: Site, _: nn.Module, arguments: Any) -> None:
        replace(row, site, arguments[0])

    def after(row: int, site: Site, _: nn.Module, arguments: Any, output: Any) -> None:
        replace(row, site, first_of(output))

    with ExitStack() as stack:
        if known >= 0:
            stack.enter_context(stream.entered(known, run.made[stream.blocks[known]].repeat(len(batch), 1, 1)))
        for row, site in enumerate(batch):
            if site and site.is_input:
                stack.enter_context(site.module.register_forward_pre_hook(partial(before, row, site)))
            elif site:
                stack.enter_context(site.module.register_forward_hook(partial(after, row, site)))
        return metric.measure(ids, len(batch)).tolist()
