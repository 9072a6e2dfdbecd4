"""The number that an attribution explains: one token's logit, or its lead over another's."""

import torch
from accelerate.utils import align_module_device
from torch import Tensor, nn

from llmscope.core.kernels import FastLinear
from llmscope.core.stream import Stream, answering
from llmscope.errors import BadInput, Error


class Metric:
    """Made from the model's own `logits` after a prompt, against which every shortcut is then checked."""

    def __init__(self, stream: Stream, tokens: list[int], logits: Tensor) -> None:
        self._stream, head = stream, stream.network.head
        self.logits = logits[tokens].cpu().double()  # [token]
        if not self.logits.isfinite().all():
            raise BadInput(f"{stream.name} never says that token: its logit is minus infinity. Choose another.")
        self.signs = torch.tensor([1.0, -1.0], dtype=torch.float64)[: len(tokens)]
        self.value = float(self.logits @ self.signs)
        self._tolerance = stream.noise * max(10.0, float(logits[logits.isfinite()].abs().max()))

        if isinstance(head, FastLinear):
            self.weights = torch.stack([head.weight_row(token) for token in tokens])  # [token, d_model]
            bias = head.bias
        elif isinstance(head, nn.Linear):
            with align_module_device(head):  # they may be on disk
                self.weights, bias = head.weight[tokens], head.bias
        else:
            raise Error(f"the head of {stream.name} is not a linear layer, so llmscope cannot explain its logits.")
        self.biases = self.weights.new_zeros(len(tokens)) if bias is None else bias[tokens]

    def measure(self, ids: list[int], copies: int = 1) -> Tensor:
        """[copy]: its value under whatever hooks are in place. The head works out only the logits needed."""
        network = self._stream.network

        def narrow_head(hidden: Tensor) -> Tensor:
            return nn.functional.linear(hidden[:, -1:], self.weights, self.biases)

        with answering(network.head, narrow_head), self._stream.refusing("give single logits"):
            return network.checked(network.run([ids] * copies).logits[:, -1]).cpu().double() @ self.signs

    def finishing(self, outputs: Tensor, state: Tensor) -> Tensor:
        """[token]: the factor by which the model scales or soft-caps these outputs of its head.

        `state`, [1, d_model], only stands in for the blocks, to save running them.
        """
        stream, network = self._stream, self._stream.network
        planted = torch.stack([outputs, 0 * outputs]).to(self.weights)[:, None]  # [2, 1, token]
        skipping = stream.entered(len(stream.blocks) - 1, state.repeat(2, 1, 1))
        with skipping, answering(network.head, lambda _: planted.clone()):
            finished, offset = network.run([[network.rows // 2]] * 2).logits[:, 0].cpu().double()
        factors: Tensor = (finished - offset) / planted[0, 0].cpu().double()
        return factors.nan_to_num(1.0)

    def require(self, found: float, how: str) -> None:
        if not abs(found - self.value) <= self._tolerance:
            raise Error(
                f"{self._stream.name} gives {self.value:.4g} by itself but {found:.4g} {how}, "
                "so llmscope would show wrong numbers. Try another --method."
            )
