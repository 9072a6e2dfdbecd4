"""A language model's residual stream: recorded on its way up, or entered partway.

transformers still runs the model. Blocks whose output is already known are only told to return it,
so masks, positions, the final norm and any soft-cap stay the model's own.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from llmscope.core import anatomy
from llmscope.core.anatomy import Layout, Part, first_of
from llmscope.core.batching import HEAD_ROWS
from llmscope.core.network import Network
from llmscope.errors import Error, first_line

_layouts: WeakKeyDictionary[Network, Layout] = WeakKeyDictionary()


class Recording(NamedTuple):
    """One forward pass, at the positions that were kept. Every tensor is [position, width]."""

    given: dict[nn.Module, Tensor]
    made: dict[nn.Module, Tensor]  # always has the blocks
    hidden: Tensor  # what the head was given


class Stream:
    def __init__(self, network: Network) -> None:
        self.network, self.name, self.blocks = network, network.name, network.blocks
        self.noise = anatomy.rounding(network.dtype)
        if network not in _layouts:
            trial = [[network.rows * (at + row) // 11 for at in range(5)] for row in (1, 4)]
            run = partial(network.hidden, trial, [0, 0])
            _layouts[network] = anatomy.layout(network.module, network.name, run, (2, 5))
        self.parts, self.tail, self._extras = _layouts[network]

    def require_parts(self) -> list[Part]:
        """Every block's parts, for a question that cannot do without them."""
        if [] in self.parts:
            raise Error(
                f"llmscope cannot tell what attention and the MLP each write in layer {self.parts.index([])} of "
                f"{self.name}. Plain `lens` and `attribute --method gradient` do not need to."
            )
        return [part for parts in self.parts for part in parts]

    def neuron_reader(self, layer: int) -> nn.Module | None:
        """The linear layer that reads a block's MLP neurons. A mixture of experts has no single one."""
        return next((part.projection for part in self.parts[layer] if part.kind == "mlp"), None)

    def record(
        self, ids: list[int], first: int = 0, given: Iterable[nn.Module] = (), made: Iterable[nn.Module] = ()
    ) -> Recording:
        """Run the model, keeping the inputs of `given` and the outputs of `made` from position `first` on."""
        inputs: dict[nn.Module, Tensor] = {}
        outputs: dict[nn.Module, Tensor] = {}

        def keep(states: Tensor) -> Tensor:
            return states.reshape(len(ids), -1)[first:].to(self.network.device, copy=True)

        def before(module: nn.Module, arguments: Any, options: Any) -> None:
            inputs[module] = keep(arguments[0] if arguments else options["hidden_states"])

        def after(module: nn.Module, _: Any, output: Any) -> None:
            outputs[module] = keep(first_of(output))

        with ExitStack() as stack:
            for module in set(given):
                stack.enter_context(module.register_forward_pre_hook(before, with_kwargs=True))
            for module in {*self.blocks, *made}:
                stack.enter_context(module.register_forward_hook(after))
            [hidden] = self.network.hidden([ids], [first])
        self.network.checked(hidden)
        return Recording(inputs, outputs, hidden)

    @contextmanager
    def entered(self, layer: int, states: Tensor) -> Iterator[None]:
        """Within this, a pass takes `states`, [batch, position, d_model], as block `layer`'s output and goes on."""
        with ExitStack() as stack, self.refusing("start partway up"):
            for block, extras in zip(self.blocks[: layer + 1], self._extras, strict=False):
                output = states if extras is None else (states, *[None] * extras)
                stack.enter_context(answering(block, lambda *_, output=output, **__: output))
            yield

    def lens(self, run: Recording, layers: list[int]) -> Iterator[NDArray[np.floating]]:
        """The logits, by position and then layer, had the model stopped after that layer's block."""
        if not self.agree(self._finish(run.made[self.blocks[-1]][-1:]), run.hidden[-1:]):
            raise Error(f"{self.name} predicts from more than its last block's output, so the lens would be wrong.")
        states = torch.stack([run.made[self.blocks[layer]] for layer in layers], dim=1).flatten(0, 1)
        for some in states.split(HEAD_ROWS):
            yield from self.network.logits(self._finish(some)).cpu().numpy()

    def _finish(self, states: Tensor) -> Tensor:
        """[n, d_model]: what the head would be given, had the last block left these in the stream."""
        with self.entered(len(self.blocks) - 1, states[:, None].clone()):
            return torch.cat(self.network.hidden([[self.network.rows // 2]] * len(states), [0] * len(states)))

    def agree(self, ours: Tensor, own: Tensor) -> bool:
        """Whether vectors that were put together here are the model's own, rounding aside."""
        return ours.shape == own.shape and bool((ours.float() - own.float()).norm() <= self.noise * own.float().norm())

    @contextmanager
    def refusing(self, action: str) -> Iterator[None]:
        """An architecture that does not fit fails somewhere inside transformers. Say what it cannot do."""
        try:
            yield
        except (RuntimeError, TypeError, ValueError, IndexError, KeyError, AttributeError) as error:
            if "memory" in str(error):
                raise
            raise Error(f"{self.name} cannot {action} ({first_line(error)}). Use another model.") from error


@contextmanager
def answering(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    """Have `forward` run in the module's place. A hook could change its output, but not save its work."""
    wrapper = vars(module).get("forward")  # accelerate's, which fetches the weights of a spread model
    module.forward = forward
    try:
        yield
    finally:
        del module.forward
        if wrapper:
            module.forward = wrapper
