"""A checkpoint's tensors, sorted into the parts of a transformer by their names and shapes."""

import math
import re
from typing import NamedTuple

from llmscope.core.files import embedding_names
from llmscope.core.headers import Headers

# Stored with the weights, but never learned: causal masks, RoPE's frequencies, running statistics.
NOT_LEARNED = re.compile(
    r"(^|\.)((attn|attention)\.bias|masked_bias|causal_mask|inv_freq|position_ids|token_type_ids|final_logits_bias"
    r"|running_mean|running_var|num_batches_tracked|e_score_correction_bias)$"
)
BLOCK = re.compile(r"^.*?(?:^|\.)\d+(?=\.)")  # a name up to its first number
OTHER_SENSE = re.compile(r"vision|visual|audio|multi_modal")
NORM = re.compile(r"(norm[^.]*|(^|[._])ln(\d|_[^.]*)?)\.(weight|bias|gamma|beta)$", re.IGNORECASE)
POSITION = re.compile(r"wpe|position|relative_attention_bias|rel_embeddings")
ATTENTION = re.compile(r"attn|attention|\.[qkvo]_proj\.", re.IGNORECASE)
MLP = re.compile(r"mlp|ffn|feed_forward|moe|experts|\.fc\d|\.intermediate\.|\.output\.dense|DenseReluDense")


class Weight(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str
    part: str  # a field of `Parts`
    block: str | None  # the start of the name, which a block's weights share

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def census(headers: Headers, vocab_size: int | None, tied: bool) -> list[Weight]:
    """Each learned tensor once, although a file may hold a tied one under several names."""
    learned = {name: header for name, header in headers.items() if not NOT_LEARNED.search(name)}
    table = _token_table(learned, vocab_size)
    table_shape = learned[table].shape if table else None
    weights, has_bias = [], False
    for name, (shape, dtype) in learned.items():
        block = found[0] if (found := BLOCK.match(name)) else None
        part = "embedding" if name == table else _part(name, block)
        if part == "other" and table_shape and not block:
            if shape == table_shape:
                is_copy = bool(embedding_names([name])) or tied
                if is_copy:
                    continue
                part = "unembedding"
            elif shape == table_shape[:1] and re.search("head|predictions|vocab|embed_out|decoder", name):
                if has_bias:
                    continue
                part, has_bias = "unembedding", True
        weights.append(Weight(name, shape, dtype, part, block))
    return weights


def _token_table(headers: Headers, vocab_size: int | None) -> str | None:
    """A tied matrix may be stored only under the head's name."""
    names = embedding_names(headers) or [name for name in headers if name.endswith("lm_head.weight")]
    tables = [name for name in names if len(headers[name].shape) == 2 and not OTHER_SENSE.search(name)]
    return min(tables, key=lambda name: (headers[name].shape[0] != vocab_size, len(name), name), default=None)


def _part(name: str, block: str | None) -> str:
    if OTHER_SENSE.search(name):
        return "other"
    if NORM.search(name):
        return "norm"
    if POSITION.search(name):
        return "position"
    if block and ATTENTION.search(name):
        return "attention"
    return "mlp" if block and MLP.search(name) else "other"
