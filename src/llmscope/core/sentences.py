"""How a sentence-embedding model makes one vector of a text, read from sentence-transformers' files.

The classes that those files name are only compared as text. One that is not known here is refused.
"""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec

from llmscope.core.files import Files, context_length
from llmscope.errors import Error

MODULES = "modules.json"
ENCODER_SETTINGS = tuple(
    f"sentence_{name}_config.json"
    for name in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
)
MODEL_SETTINGS = "config_sentence_transformers.json"
DENSE_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
# Each way to pool, with its switch in older files. Several are joined in this order.
POOLINGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid")  # in torch.nn


class Module(msgspec.Struct):
    path: str
    type: str

    @property
    def kind(self) -> str:
        return self.type.rpartition(".")[2] if self.type.startswith("sentence_transformers.") else self.type


class Dense(NamedTuple):
    weights: str  # a file
    activation: str
    residual: bool


class Recipe(NamedTuple):
    limit: int | None  # tokens, counting those put around the text
    prompt: str  # goes before every text
    lower_case: bool
    poolings: list[str]
    steps: list[Dense | None]  # what follows the pooling; None scales to length 1
    dimensions: int | None  # how many are kept


def files_of(modules: Any, available: Collection[str], weights: bool) -> list[str]:
    """What to download beside the encoder, given the content of modules.json."""
    wanted = [MODEL_SETTINGS, *ENCODER_SETTINGS]
    for folder in filter(None, (module.get("path") for module in modules)):
        wanted.append(f"{folder}/config.json")
        stored = [f"{folder}/{file}" for file in DENSE_WEIGHTS if f"{folder}/{file}" in available]
        wanted += stored[:1] if weights else []
    return [file for file in wanted if file in available]


def is_sentence_model(files: Files) -> bool:
    # transformers caches these without their own files. Offline, only the owner's name can tell.
    return files.has(MODULES) or (files.repository or "").startswith("sentence-transformers/")


def require_files(files: Files) -> None:
    for module in _modules(files) if is_sentence_model(files) else ():
        if module.kind in ("Pooling", "Dense"):
            _first_of(files, module, ["config.json"])
        if module.kind == "Dense":
            _first_of(files, module, DENSE_WEIGHTS)


def read_recipe(files: Files) -> Recipe:
    require_files(files)
    modules = _modules(files)
    kinds = [module.kind for module in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or modules[0].path or set(kinds[2:]) - {"Dense", "Normalize"}:
        raise _unsupported(files, f"the modules {', '.join(kinds)[:200]}")
    encoder = files.settings(next(filter(files.has, ENCODER_SETTINGS), ENCODER_SETTINGS[0]))
    whole = files.settings(MODEL_SETTINGS)
    pooling, *later = (files.settings(f"{module.path}/config.json") for module in modules[1:])

    named = pooling.get("pooling_mode") or [mode for mode, switch in POOLINGS.items() if pooling.get(switch)]
    poolings = [named] if isinstance(named, str) else named or ["mean"]
    prompt = (whole.get("prompts") or {}).get(whole.get("default_prompt_name")) or ""
    texts = (encoder.get("modality_config") or {"text": {}}).keys()
    routes = {settings.get(f"module_{end}_name") for settings in later for end in ("input", "output")}
    for feature, used in {
        f"the pooling {poolings}": set(poolings) - POOLINGS.keys(),
        "a default prompt that is left out of the pooling": prompt and not pooling.get("include_prompt", True),
        "its own way to prepare a text": encoder.get("processing_kwargs") or "message" in texts,
        "a head on its encoder": encoder.get("transformer_task", "feature-extraction") != "feature-extraction",
        "a vector for each token": routes - {None, "sentence_embedding"},
    }.items():
        if used:
            raise _unsupported(files, feature)

    stated = encoder.get("max_seq_length") or files.settings("tokenizer_config.json").get("model_max_length")
    return Recipe(
        limit=min((int(limit) for limit in (stated, context_length(files.config)) if limit), default=None),
        prompt=prompt,
        lower_case=bool(encoder.get("do_lower_case")),
        poolings=poolings,
        steps=[
            _dense(files, module, settings) if module.kind == "Dense" else None
            for module, settings in zip(modules[2:], later, strict=True)
        ],
        dimensions=whole.get("truncate_dim"),
    )


def _modules(files: Files) -> list[Module]:
    if not files.has(MODULES):
        raise files.missing("weights", MODULES)
    try:
        modules = msgspec.json.decode((files.folder / MODULES).read_bytes(), type=list[Module])
        if not all(re.fullmatch(r"(\w[\w.-]*)?", module.path) for module in modules):
            raise ValueError("a module's path is not the name of a folder in the model")
    except ValueError as error:
        raise files.damaged(MODULES, error) from error
    return modules


def _first_of(files: Files, module: Module, names: Collection[str]) -> str:
    paths = [f"{module.path or '.'}/{name}" for name in names]
    if found := next(filter(files.has, paths), None):
        return found
    raise files.missing("weights", paths[0])


def _dense(files: Files, module: Module, settings: dict[str, Any]) -> Dense:
    activation = str(settings.get("activation_function", "torch.nn.Tanh"))
    name = activation.rpartition(".")[2]
    if not activation.startswith("torch.nn.") or name not in ACTIVATIONS:
        raise _unsupported(files, f"the activation {activation[:100]}")
    return Dense(_first_of(files, module, DENSE_WEIGHTS), name, bool(settings.get("use_residual")))


def _unsupported(files: Files, feature: str) -> Error:
    return Error(
        f"{files.name} makes its sentence vectors with {feature}, which llmscope cannot reproduce. "
        "--static reads its embedding matrix, and --layer its blocks."
    )
