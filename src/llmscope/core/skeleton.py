"""The tensors that a config implies, from a model built with no memory behind it."""

from typing import Any

import torch
import transformers

from llmscope.core.checkpoint import stored_dtype
from llmscope.core.files import Files
from llmscope.core.headers import Header, Headers
from llmscope.core.loading import quiet_errors, read_config


def imagine(files: Files) -> tuple[dict[str, Any], Headers]:
    """The config with its defaults filled in, and each parameter once."""
    with quiet_errors(files):
        config = read_config(files)
        architecture = _architecture(config)
        with torch.device("meta"):
            module = architecture._from_config(config, attn_implementation="eager")
    dtype = stored_dtype(files)
    headers = {name: Header(tuple(parameter.shape), dtype) for name, parameter in module.named_parameters()}
    return config.to_dict() | {"architectures": [architecture.__name__]}, headers


def _architecture(config: Any) -> Any:
    """The class that the config names, if it is transformers' own; else the usual one for its type."""
    for name in config.architectures or ():
        named = getattr(transformers, name, None)
        if isinstance(named, type) and getattr(named, "config_class", None) is type(config):
            return named
    mappings = (
        transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING,
        transformers.MODEL_FOR_MASKED_LM_MAPPING,
        transformers.MODEL_FOR_CAUSAL_LM_MAPPING,
    )
    return next((mapping for mapping in mappings if type(config) in mapping), transformers.MODEL_MAPPING)[type(config)]
