"""What can be learned of a checkpoint without loading it, or torch."""

import math
import re
from typing import Any

from safetensors import SafetensorError, safe_open

from llmscope.core.files import Files
from llmscope.errors import Error

OTHER_TASK = re.compile(r"For(MaskedLM|PreTraining|\w*Classification|QuestionAnswering|MultipleChoice|CTC)$")


def not_a_language_model(files: Files) -> Error:
    kind = (files.config.get("architectures") or [files.config.get("model_type", "unknown model")])[0]
    return Error(
        f"{files.name} ({kind}) does not predict next tokens. `tokenize`, `embed` and `similarity` "
        "work on it; for this command use a causal language model such as gpt2."
    )


def require_language_model(files: Files) -> None:
    """Refuse what the config alone rules out, before any weights are downloaded."""
    if not files.has("config.json"):
        raise files.missing("weights", "config.json")
    config = files.config
    if config.get("is_encoder_decoder") or any(map(OTHER_TASK.search, config.get("architectures") or [])):
        raise not_a_language_model(files)


def open_shard(files: Files, shard: str) -> Any:
    try:
        return safe_open(files.folder / shard, "numpy")
    except SafetensorError as error:
        raise files.damaged(shard, error) from error


def stored_bytes(files: Files) -> int:
    return sum((files.folder / shard).stat().st_size for shard in files.shards("weights"))


def stored_numbers(files: Files) -> int:
    shards = files.shards("weights")
    if not shards[0].endswith(".safetensors"):
        return stored_bytes(files) // (2 if "16" in stored_dtype(files) else 4)
    numbers = 0
    for shard in shards:
        with open_shard(files, shard) as tensors:
            numbers += sum(math.prod(tensors.get_slice(name).get_shape()) for name in tensors.keys())  # noqa: SIM118
    return numbers


def stored_dtype(files: Files) -> str:
    return str(files.config.get("dtype") or files.config.get("torch_dtype") or "float32")
