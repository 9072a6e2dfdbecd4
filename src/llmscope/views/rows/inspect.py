from collections.abc import Iterator

from llmscope.schema.inspect import Blueprint, Inspect, Parts
from llmscope.schema.records import Record
from llmscope.views.rows import Columns, Rows

SIZES = ("parameters", "layers", "heads", "d_model", "vocab_size", "context", "kv_heads", "d_head", "d_mlp")
DESIGN = ("experts", "active_experts", "active_parameters", "architecture", "kind", "positions", "norm", "tied")
PARTS = {f"{part}_parameters": part for part in Parts.__struct_fields__}
COSTS = ("dtype", "weight_bytes", "kv_bytes_per_token", "chinchilla_tokens", "chinchilla_flops", "counted_from")


class View(Rows[Inspect, Blueprint]):
    LEAD = ("model",)
    NAMES = (*SIZES, *DESIGN, *PARTS, *COSTS)

    @property
    def one_per_input(self) -> bool:
        return True

    def columns(self, model: str, record: Record, result: Blueprint) -> Iterator[Columns]:
        by_part = {field: getattr(result.parts, part) for field, part in PARTS.items()}
        yield by_part | {field: getattr(result, field) for field in (*SIZES, *DESIGN, *COSTS)}
