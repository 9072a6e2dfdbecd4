"""The names and shapes of a model's tensors, without their numbers.

The functions that ask the Hub are for the caller's process, never the worker.
"""

from typing import NamedTuple

from llmscope.core.checkpoint import open_shard
from llmscope.core.download import TIMEOUT, explained_errors, suggestion
from llmscope.core.files import CHECKPOINTS, Files, split_name
from llmscope.errors import Error, NotCached

DTYPES = {"F64": "float64", "F32": "float32", "BF16": "bfloat16", "F16": "float16"}


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: str  # in torch's words if it is a plain float, else in safetensors'


Headers = dict[str, Header]


def on_disk(files: Files) -> Headers | None:
    """None unless there is a safetensors checkpoint here. A Hub model's may be only partly downloaded."""
    if not any(files.has(name) for name in CHECKPOINTS if "safetensors" in name):
        return None
    try:
        shards = files.shards("weights")
    except NotCached:
        return None
    headers: Headers = {}
    for shard in shards:
        with open_shard(files, shard) as tensors:
            for name in tensors.keys():  # noqa: SIM118
                stored = tensors.get_slice(name)
                headers[name] = _header(stored.get_shape(), stored.get_dtype())
    return headers


def on_hub(files: Files) -> Headers | None:
    """Read the first kilobytes of each shard. None if the repository has no safetensors."""
    import huggingface_hub as hub
    from huggingface_hub.errors import NotASafetensorsRepoError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    assert files.repository
    with explained_errors(files.name), disable_progress_bars():
        try:
            found = hub.get_safetensors_metadata(files.repository, revision=files.commit, timeout=TIMEOUT)
        except NotASafetensorsRepoError:
            return None
    tensors = (tensor for shard in found.files_metadata.values() for tensor in shard.tensors.items())
    return {name: _header(tensor.shape, tensor.dtype) for name, tensor in tensors}


def is_offline(asked: bool) -> bool:
    import huggingface_hub as hub

    return asked or hub.is_offline_mode()


def download_config(name: str, offline: bool) -> None:
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if is_offline(offline):
        raise Error(
            f"the config of {name} is not in the cache, and downloads are off.{suggestion(name)} "
            "Run this while online, or give -m a folder."
        )
    repository, revision = split_name(name)
    with explained_errors(name), disable_progress_bars():
        listing = hub.model_info(repository, revision=revision, timeout=TIMEOUT).siblings or []
        if not any(file.rfilename == "config.json" for file in listing):
            raise Error(f"{name} has no config.json. Use the repository that it was made from.")
        hub.hf_hub_download(repository, "config.json", revision=revision)


def _header(shape: list[int], dtype: str) -> Header:
    return Header(tuple(shape), DTYPES.get(dtype, dtype))
