"""A model's shape, from its config and its tensors. A figure that they do not settle is None."""

import re
from collections import Counter
from typing import Any

from llmscope.core.census import Weight, census
from llmscope.core.checkpoint import OTHER_TASK
from llmscope.core.files import context_length
from llmscope.core.headers import Headers
from llmscope.schema.inspect import BYTES_PER_NUMBER, Blueprint, Parts

# Each family has its own word for the same size. The first that a config has is used.
SPELLINGS = {
    "d_model": ("hidden_size", "n_embd", "n_embed", "d_model", "dim"),
    "layers": ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers"),
    "heads": ("num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads", "encoder_attention_heads"),
    "kv_heads": ("num_key_value_heads", "num_kv_heads", "n_head_kv"),
    "d_head": ("qk_head_dim", "head_dim", "d_kv"),
    "d_mlp": ("moe_intermediate_size", "intermediate_size", "n_inner", "ffn_dim", "d_ff", "ffn_hidden_size"),
    "experts": ("num_local_experts", "num_experts", "n_routed_experts"),
    "active_experts": ("num_experts_per_tok",),
    "vocab_size": ("vocab_size",),
}
# What neither the config nor the tensors of these families give away.
IMPLIED_POSITIONS = {
    **dict.fromkeys(("bloom", "mpt"), "ALiBi"),
    **dict.fromkeys(("llama", "falcon"), "rotary"),
    **dict.fromkeys(("marian", "pegasus", "xglm", "ctrl", "m2m_100"), "sinusoidal"),
}
IMPLIED_NORMS = {
    **dict.fromkeys(("t5", "mt5", "mamba", "mamba2", "falcon_mamba"), "RMSNorm"),
    **dict.fromkeys(("cohere", "cohere2", "mpt", "dbrx", "olmo", "modernbert"), "LayerNorm"),
}


def blueprint(number: int, whole_config: dict[str, Any], headers: Headers, counted_from: str) -> Blueprint:
    config = whole_config | (whole_config.get("text_config") or {})
    sizes = {size: _first_count(config, keys) for size, keys in SPELLINGS.items()}
    # transformers left this setting out of the file when it was true, except for a model within another.
    tied = whole_config.get("tie_word_embeddings", config.get("tie_word_embeddings", "text_config" not in config))
    weights = census(headers, sizes["vocab_size"], bool(tied))
    parts, dtypes = Counter[str](), Counter[str]()
    for weight in weights:
        parts[weight.part] += weight.size
        dtypes[weight.dtype] += weight.size
    [(dtype, _)] = dtypes.most_common(1)

    kind, d_model = _kind(config, weights), sizes["d_model"]
    heads = sizes["heads"] if parts["attention"] else None
    kv_heads = heads and (1 if _has_one_kv_head(config) else sizes["kv_heads"] or heads)
    d_head = sizes["d_head"] or d_model // heads if heads and d_model else None
    cached = _cached_numbers(weights, d_model, heads, kv_heads, d_head) if kind == "decoder" else None
    experts, active = sizes["experts"], sizes["active_experts"]
    in_experts = sum(weight.size for weight in weights if ".experts." in weight.name)
    idle = in_experts * (experts - active) // experts if experts and active else 0
    has_head = any(weight.part == "unembedding" and len(weight.shape) == 2 for weight in weights)
    return Blueprint(
        input=number,
        architecture=_architecture(whole_config),
        kind=kind,
        counted_from=counted_from,
        parts=Parts(**parts),
        parameters=parts.total(),
        active_parameters=parts.total() - idle,
        layers=sizes["layers"],
        heads=heads,
        kv_heads=kv_heads,
        d_model=d_model,
        d_head=d_head,
        d_mlp=_mlp_width(weights, sizes["d_mlp"], d_model),
        experts=experts if in_experts else None,
        active_experts=active if in_experts else None,
        vocab_size=next((weight.shape[0] for weight in weights if weight.part == "embedding"), None),
        context=context_length(config),
        positions=_positions(config, weights) if heads else None,
        norm=_norm(config, weights),
        tied=False if has_head else True if tied and (kind != "encoder" or parts["unembedding"]) else None,
        dtype=dtype,
        weight_bytes=sum(count * BYTES_PER_NUMBER[each] for each, count in dtypes.items()),
        kv_bytes_per_token=cached and cached * BYTES_PER_NUMBER[dtype],
    )


def _first_count(config: dict[str, Any], keys: tuple[str, ...]) -> int | None:
    return next((config[key] for key in keys if type(config.get(key)) is int and config[key] > 0), None)


def _architecture(config: dict[str, Any]) -> str | None:
    name = (config.get("architectures") or [config.get("model_type")])[0]
    return None if name is None else str(name)


def _kind(config: dict[str, Any], weights: list[Weight]) -> str:
    if config.get("is_encoder_decoder"):
        return "encoder-decoder"
    architecture = _architecture(config) or ""
    if config.get("is_decoder") or architecture.endswith("CausalLM"):
        return "decoder"
    encodes = any("encoder." in (weight.block or "") for weight in weights if weight.part == "attention")
    masked = (task := OTHER_TASK.search(architecture)) and task[1] in ("MaskedLM", "PreTraining")
    return "encoder" if encodes or masked or "bert" in str(config.get("model_type")) else "decoder"


def _has_one_kv_head(config: dict[str, Any]) -> bool:
    return bool(config.get("multi_query") and not config.get("new_decoder_architecture"))


def _cached_numbers(
    weights: list[Weight], d_model: int | None, heads: int | None, kv_heads: int | None, d_head: int | None
) -> int | None:
    """A key and a value for each key/value head of each block that attends.

    That holds if a block's matrices are just Q, K, V and the output, which latent and linear attention's are not.
    """
    if not (d_model and heads and kv_heads and d_head):
        return None
    blocks = Counter[str | None]()
    for weight in weights:
        if weight.part == "attention" and len(weight.shape) > 1:
            blocks[weight.block] += weight.size
    plain = set(blocks.values()) == {2 * d_model * d_head * (heads + kv_heads)}
    return 2 * len(blocks) * kv_heads * d_head if plain else None


def _mlp_width(weights: list[Weight], stated: int | None, d_model: int | None) -> int | None:
    """Many configs leave it out. A gate stored with the up-projection makes that matrix twice as wide."""
    sides = {side for weight in weights if weight.part == "mlp" and len(weight.shape) > 1 for side in weight.shape}
    return stated if stated in sides else min(sides - {d_model} or sides, default=None)


def _positions(config: dict[str, Any], weights: list[Weight]) -> str | None:
    if config.get("alibi"):
        return "ALiBi"
    if config.get("sinusoidal_pos_embds"):
        return "sinusoidal"
    if implied := IMPLIED_POSITIONS.get(str(config.get("model_type"))):
        return implied
    if tables := {"relative" if "rel" in each.name else "learned" for each in weights if each.part == "position"}:
        return " and ".join(sorted(tables))
    rotates = any(value for key, value in config.items() if re.search(r"^rope_|^rotary|rope_theta$", key))
    return "rotary" if rotates else None


def _norm(config: dict[str, Any], weights: list[Weight]) -> str | None:
    if any(weight.part == "norm" and weight.name.endswith(("bias", "beta")) for weight in weights):
        return "LayerNorm"
    return IMPLIED_NORMS.get(str(config.get("model_type")), "RMSNorm" if "rms_norm_eps" in config else None)
