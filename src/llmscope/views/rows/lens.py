import math
from collections.abc import Iterator

from llmscope.schema.lens import Lens, Lensed, Reading
from llmscope.schema.records import Record
from llmscope.schema.results import in_units, label
from llmscope.views.rows import Columns, Rows

RANKED = ("layer", "rank", "id", "token", "prob", "entropy", "attention_norm", "mlp_norm", "stream_norm", "position")
TARGETED = ("target", "logprob", "ids")
NEURONS = ("layer", "rank", "neuron", "activation", "position")


class View(Rows[Lens, Lensed]):
    NAMES = (*RANKED, *TARGETED, "neuron", "activation")

    def own_fields(self) -> list[str]:
        return list(NEURONS if self.request.neurons else RANKED + TARGETED if self.request.targets else RANKED)

    @property
    def one_per_input(self) -> bool:
        request = self.request
        one_list = request.neurons or (request.layer is not None and not request.each)
        return one_list and (len(request.targets) or request.top) == 1

    def columns(self, model: str, record: Record, result: Lensed) -> Iterator[Columns]:
        if neurons := result.neurons:
            yield {
                "layer": [neuron.layer for neuron in neurons],
                "rank": list(range(1, len(neurons) + 1)),
                "neuron": [neuron.index for neuron in neurons],
                "activation": [neuron.activation for neuron in neurons],
                "position": result.position,
            }
        for reading in result.readings:
            yield (self._targets(result, reading) if result.targets else _ranked(reading)) | {
                "layer": reading.layer,
                "entropy": in_units(reading.entropy, self.request.bits),
                "attention_norm": reading.mixed,
                "mlp_norm": reading.written.get("mlp"),
                "stream_norm": reading.stream,
                "position": reading.position,
            }

    def _targets(self, result: Lensed, reading: Reading) -> Columns:
        return {
            "rank": [tracked.rank for tracked in reading.targets],
            "id": [tokens.ids[0] if len(tokens) == 1 else None for tokens in result.targets],
            "token": [label(b"".join(tokens.pieces)) for tokens in result.targets],
            "prob": [math.exp(tracked.logprob) for tracked in reading.targets],
            "target": self.request.targets,
            "logprob": [tracked.logprob for tracked in reading.targets],
            "ids": [tuple(tokens.ids) for tokens in result.targets],
        }


def _ranked(reading: Reading) -> Columns:
    top = reading.top
    return {"rank": list(range(1, len(top) + 1)), "id": top.ids, "token": top.labels, "prob": reading.probs}
