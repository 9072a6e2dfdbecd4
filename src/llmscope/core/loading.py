"""Handing a local folder to transformers, safely: no code of the repository's, no invented weights."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from logging import CRITICAL
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from llmscope.core import checkpoint, kernels
from llmscope.core.body import Body
from llmscope.core.files import Files, embedding_names
from llmscope.core.memory import return_freed_memory
from llmscope.core.network import Network
from llmscope.core.placement import SPREAD, Plan, spreading
from llmscope.errors import Error, first_line

LOCAL_ONLY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


def is_encoder(files: Files) -> bool:
    with quiet_errors(files):
        config = read_config(files)
    masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
    return masked or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING


def load_network(files: Files, plan: Plan, before_copying: Callable[[], None], stock: bool = False) -> Network:
    """`stock` keeps transformers' own layers, which can be trained and saved."""
    with quiet_errors(files):
        module, missing = _load(files, plan, transformers.MODEL_FOR_CAUSAL_LM_MAPPING, before_copying, stock)
        network = Network(module, files.name, plan.note)
        if not network.is_causal():
            raise checkpoint.not_a_language_model(files)
        kernels.settle(module)
    _require_weights(files, missing)
    return network


def load_encoder(files: Files, plan: Plan, before_copying: Callable[[], None]) -> Body:
    with quiet_errors(files):
        module, missing = _load(files, plan, transformers.MODEL_MAPPING, before_copying)
        encoder = Body(module, files.name, plan.note)
    _require_weights(files, [name for name in missing if not name.startswith("pooler.")])  # never read
    return encoder


def _load(
    files: Files, plan: Plan, architectures: Any, before_copying: Callable[[], None], stock: bool = False
) -> tuple[Any, list[str]]:
    config = read_config(files)
    if type(config) not in architectures:
        raise checkpoint.not_a_language_model(files)
    architecture = architectures[type(config)]
    if architecture.config_class is config.sub_configs.get("text_config"):
        config = config.get_text_config()  # the language model within one that also sees
    # sdpa cannot soft-cap scores. Naming ours also overrides a kernel that config.json wants fetched.
    soft_caps = getattr(config.get_text_config(), "attn_logit_softcapping", None)
    module, report = architecture.from_pretrained(
        files.folder,
        config=config,
        dtype=getattr(torch, plan.dtype),
        attn_implementation="sdpa" if architecture._supports_sdpa and not soft_caps else "eager",
        weights_only=True,
        output_loading_info=True,
        **(spreading() if plan.device == SPREAD else {"device_map": None if plan.device == "cpu" else plan.device}),
        **LOCAL_ONLY,
    )
    before_copying()
    module.eval().requires_grad_(False)
    if (plan.device, plan.dtype) == ("cpu", "float32") and not stock:
        kernels.tune(module)
    # What is still mapped from the file would change, or crash, if the file were overwritten.
    for tensor in chain(module.parameters(), module.buffers()):
        if tensor.is_cpu:
            tensor.data = tensor.data.clone()
    return_freed_memory()
    return module, sorted(report["missing_keys"])


def _require_weights(files: Files, missing: list[str]) -> None:
    if missing:
        raise Error(
            f"the checkpoint of {files.name} lacks {len(missing)} of the model's weights, such as {missing[0]}, "
            "and random ones would give random numbers. Use a complete model."
        )


def convert_tokenizer(files: Files) -> str:
    """The tokenizer.json that an older repository would have."""
    with quiet_errors(files):
        tokenizer = transformers.AutoTokenizer.from_pretrained(files.folder, **LOCAL_ONLY)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise Error(f"{files.name} has no tokenizer.json, and transformers cannot make one from its files.")
    return str(tokenizer.backend_tokenizer.to_str())


def unpickle_embeddings(files: Files) -> NDArray[np.float32]:
    from llmscope.core.embeddings import pick_table

    tables: dict[str, torch.Tensor] = {}
    with quiet_errors(files):
        for shard in files.shards("embedding"):
            tensors = torch.load(files.folder / shard, map_location="cpu", weights_only=True)
            tables |= {name: tensors[name] for name in embedding_names(tensors)}
    name = pick_table(files, {name: list(table.shape) for name, table in tables.items()})
    matrix: NDArray[np.float32] = tables[name].float().numpy()
    return matrix


def read_config(files: Files) -> Any:
    kind = files.config.get("model_type")
    if kind not in transformers.CONFIG_MAPPING:
        if "auto_map" in files.config:
            raise Error(
                f"{files.name} needs to run its own code, which llmscope never does. "
                "Use a version of it that transformers supports."
            )
        raise Error(f"transformers does not know the architecture of {files.name} ({kind}). Try upgrading it.")
    return transformers.AutoConfig.from_pretrained(files.folder, **LOCAL_ONLY)


@contextmanager
def quiet() -> Iterator[None]:
    """No loading bars or warnings from transformers."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(CRITICAL)
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def quiet_errors(files: Files) -> Iterator[None]:
    """Whatever goes wrong is one line about this model."""
    try:
        with quiet():
            yield
    except (Error, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        raise Error(f"{files.name} could not be loaded: {first_line(error)}. Check its files.") from error
