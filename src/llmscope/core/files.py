"""Where a model's files are on this machine. Nothing here uses the network."""

import json
import os
import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from llmscope.errors import Error, NotCached, first_line

ALIASES = {
    "gpt2": "openai-community/gpt2",
    "gpt-2": "openai-community/gpt2",
    "gpt2-medium": "openai-community/gpt2-medium",
    "gpt2-large": "openai-community/gpt2-large",
    "gpt2-xl": "openai-community/gpt2-xl",
    "distilgpt2": "distilbert/distilgpt2",
    "pythia": "EleutherAI/pythia-70m",
    "pythia-70m": "EleutherAI/pythia-70m",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "all-MiniLM-L6-v2": "sentence-transformers/all-MiniLM-L6-v2",
    "bert": "google-bert/bert-base-uncased",
    "bert-base-uncased": "google-bert/bert-base-uncased",
}
# Each is a whole checkpoint, or an index of its shards. The first that a model has is used.
CHECKPOINTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
# What transformers can turn into a tokenizer.json.
OLD_TOKENIZER_FILES = (
    "merges.txt",
    "vocab.json",
    "vocab.txt",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
)
TOKENIZER_SETTINGS = "tokenizer_config.json"
MODEL_FILE_ENDINGS = (".json", ".jinja", ".safetensors", ".bin", *OLD_TOKENIZER_FILES)
CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "max_target_positions", "n_ctx")
LIKE_ROBERTA = re.compile("roberta|^(mpnet|camembert|longformer|xmod|data2vec-text|ibert|luke)$")
EMBEDDING_NAME = re.compile(
    r"(^|\.)(wte|embed_tokens|embed_in|word_embeddings?|tok_embeddings|tokens_embed|shared|embeddings?)\.weight$"
)
REPOSITORY_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


class Files:
    """A model's folder: the user's own, or a snapshot in the Hugging Face cache."""

    def __init__(self, name: str, folder: Path, repository: str | None = None) -> None:
        self.name = name
        self.folder = folder
        self.repository = repository
        self.commit = folder.name if repository else None

    def has(self, file: str) -> bool:
        return (self.folder / file).is_file()

    def missing(self, need: str, files: str) -> Error:
        if self.repository:
            return NotCached(self.name, need)
        return Error(f"the folder {self.name} has no {files}, so its {need} cannot be loaded.")

    def settings(self, file: str) -> dict[str, Any]:
        """One of the model's JSON files, or nothing if it has none by that name."""
        if not self.has(file):
            return {}
        try:
            return dict(json.loads((self.folder / file).read_bytes()))
        except (ValueError, TypeError, RecursionError) as error:
            raise self.damaged(file, error) from error

    def damaged(self, file: str, error: BaseException) -> Error:
        remedy = "Delete it to download it again." if self.repository else "Save or copy it again."
        return Error(f"{self.folder / file} cannot be read ({first_line(error)}). {remedy}")

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.settings("config.json")

    @cached_property
    def stamp(self) -> tuple[object, ...]:
        """Changes whenever a file does."""
        used = (entry for entry in os.scandir(self.folder) if entry.name.endswith(MODEL_FILE_ENDINGS))
        stats = ((entry.name, entry.stat()) for entry in used if entry.is_file())
        return tuple(sorted((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats))

    def require_tokenizer(self) -> None:
        if not any(map(self.has, ("tokenizer.json", *OLD_TOKENIZER_FILES))):
            raise self.missing("tokenizer", "tokenizer.json")
        # Another program may have cached the vocabulary alone, and this file says which tokens are special.
        if self.repository and not (
            self.has(TOKENIZER_SETTINGS) or absence_mark(self.folder, TOKENIZER_SETTINGS).exists()
        ):
            raise self.missing("tokenizer", TOKENIZER_SETTINGS)

    def shards(self, need: str) -> list[str]:
        """The checkpoint files that hold the `weights`, or just the `embedding` matrix."""
        checkpoint = next(filter(self.has, CHECKPOINTS), None)
        if checkpoint is None:
            raise self.missing(need, "model.safetensors or pytorch_model.bin")
        shards = shards_of(checkpoint, self.settings(checkpoint) if "index" in checkpoint else {}, need)
        for shard in shards:
            if not self.has(shard):
                raise self.missing(need, shard)
        return shards


def shards_of(checkpoint: str, index: dict[str, Any], need: str) -> list[str]:
    shard_of: dict[str, str] = index.get("weight_map") or {"": checkpoint}
    tables = embedding_names(shard_of) if need == "embedding" and "safetensors" in checkpoint else []
    return sorted({shard_of[name] for name in tables or shard_of})


def embedding_names(tensors: Collection[str]) -> list[str]:
    """The tensors that, going by their names, may be the token embeddings."""
    return [name for name in tensors if EMBEDDING_NAME.search(name)]


def context_length(config: dict[str, Any]) -> int | None:
    """How many tokens the model can read at once. Recurrent and ALiBi models state no limit."""
    config = config.get("text_config") or config
    try:
        length = next((int(config[key]) for key in CONTEXT_KEYS if (config.get(key) or 0) > 0), None)
    except (TypeError, OverflowError):
        raise Error("the model's config.json cannot be read (its context length is not a number).") from None
    if length and LIKE_ROBERTA.search(config.get("model_type", "")):
        return length - int(config.get("pad_token_id", 1)) - 1  # its positions start after the padding's id
    return length


def split_name(name: str) -> tuple[str, str]:
    """The repository and the revision that a name stands for."""
    repository, _, revision = name.partition("@")
    return ALIASES.get(repository, repository), revision or "main"


def hub_cache() -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE)


def absence_mark(snapshot: Path, file: str) -> Path:
    """Where the Hugging Face cache records that a commit has no such file."""
    return snapshot.parent.parent / ".no_exist" / snapshot.name / file


def is_model_folder(path: Path) -> bool:
    return any(os.path.isfile(path / file) for file in ("config.json", "tokenizer.json"))


def locate(name: str, cwd: Path) -> Files | str:
    """A model's files, or the name of its tiktoken encoding.

    An alias means the same in every folder; `./gpt2` is the way to a folder with such a name.
    """
    repository, revision = split_name(name)
    if name.partition("@")[0] not in ALIASES:
        path = cwd / name
        if is_model_folder(path):
            return Files(name, path.resolve())
        if "/" not in name and (encoding := tiktoken_encoding(name)):
            return encoding
        if os.path.isdir(path) and any(os.path.isfile(path / file) for file in OLD_TOKENIZER_FILES):
            return Files(name, path.resolve())
        if os.path.exists(path) or not REPOSITORY_NAME.fullmatch(repository) or ".." in revision:
            raise Error(
                f"{name} is neither a folder with a config.json or a tokenizer.json, "
                "nor a Hugging Face name like EleutherAI/pythia-70m."
            )
    # transformers files an alias such as "gpt2" under that short name.
    for cached in (repository, name.partition("@")[0]):
        root = hub_cache() / f"models--{cached.replace('/', '--')}"
        reference = root / "refs" / revision
        snapshot = root / "snapshots" / (reference.read_text().strip() if reference.is_file() else revision)
        if snapshot.is_dir():
            return Files(name, snapshot, repository)
    raise NotCached(name, "tokenizer")


def tiktoken_encoding(name: str) -> str | None:
    import tiktoken

    try:
        return tiktoken.encoding_name_for_model(name)
    except KeyError:
        return name if name in tiktoken.list_encoding_names() else None
