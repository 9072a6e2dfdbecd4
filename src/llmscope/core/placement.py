"""On which device a model runs, and in which precision."""

from typing import Any, NamedTuple

import torch

from llmscope.core import checkpoint
from llmscope.core.files import Files
from llmscope.core.memory import total_memory
from llmscope.core.process import scratch_folder
from llmscope.errors import Error

SPREAD = "all"
# The share of each kind of memory that a spread model's weights may take. The rest is for the work.
GPU_SHARE, MAIN_SHARE = 0.8, 0.5


class Plan(NamedTuple):
    device: str
    dtype: str
    share: float  # of the device's memory, that the weights will take
    note: str | None = None


def choose_device(name: str) -> str:
    if name in ("auto", SPREAD):
        return "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present[device.type]:
        raise Error(f"torch finds no {name} device on this machine. Use --device cpu.")
    return name


def memory_of(device: str) -> int:
    return torch.cuda.get_device_properties(device).total_memory if "cuda" in device else total_memory()


def plan(files: Files, asked: str, dtype: str) -> Plan:
    """float32 if it fits, since bfloat16 visibly moves probabilities; else the checkpoint's own."""
    device, numbers = choose_device(asked), checkpoint.stored_numbers(files)
    memory = memory_of(device)
    choices = ["float32", checkpoint.stored_dtype(files)] if dtype == "auto" else [dtype]
    sizes = {choice: numbers * getattr(torch, choice).itemsize for choice in choices}

    def note(choice: str) -> str | None:
        less_exact = f"{files.name} does not fit in float32, so it runs in {choice}, which is less exact."
        return less_exact if choice != choices[0] else None

    if asked == SPREAD:
        rooms = list(_rooms().values())
        choice = next((choice for choice in choices if sizes[choice] <= sum(rooms)), choices[-1])
        if sizes[choice] > rooms[0]:
            return Plan(SPREAD, choice, 1.0, note(choice))
    for choice, size in sizes.items():
        if size <= memory:
            return Plan(device, choice, size / memory, note(choice))
    needs = " and ".join(f"{size / 1e9:,.1f} GB in {choice}" for choice, size in sizes.items())
    raise Error(
        f"{files.name} needs {needs}, and {device} has {memory / 1e9:,.1f} GB. "
        "Use a smaller model, or --device all to spread it over GPUs, memory and disk."
    )


def spreading() -> dict[str, Any]:
    """What has transformers lay a model out with accelerate. Weights on disk stay in the checkpoint if they can."""
    return {"device_map": "sequential", "max_memory": _rooms(), "offload_folder": scratch_folder()}


def _rooms() -> dict[int | str, int]:
    """Bytes for weights, by GPU and then in main memory."""
    gpus = {index: int(GPU_SHARE * memory_of(f"cuda:{index}")) for index in range(torch.cuda.device_count())}
    return {**gpus, "cpu": int(MAIN_SHARE * total_memory())}  # type: ignore[dict-item]
