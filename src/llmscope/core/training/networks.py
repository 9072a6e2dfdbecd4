"""The network that is trained: made new or copied, and saved."""

import shutil
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from llmscope.core import checkpoint, loading, placement
from llmscope.core.files import Files
from llmscope.core.network import Network
from llmscope.core.saving import saved_whole
from llmscope.core.tokenizer import Tokenizer
from llmscope.core.training import vocabulary
from llmscope.errors import Error, first_line
from llmscope.schema.train import Shape

BYTES_PER_PARAMETER = 16  # float32: the weight, its gradient and AdamW's two averages


def new(shape: Shape, tokenizer: Tokenizer, window: int, seed: int, device: str, tokens_per_step: int) -> Network:
    """GPT-2's architecture with random weights."""
    config = transformers.AutoConfig.for_model(
        "gpt2",
        vocab_size=tokenizer.size,
        n_positions=window,
        n_layer=shape.layers,
        n_head=shape.heads,
        n_embd=shape.width,
        activation_function="gelu",
        bos_token_id=tokenizer.start_id,
        eos_token_id=tokenizer.end_id,
        **dict.fromkeys(("embd_pdrop", "attn_pdrop", "resid_pdrop"), 0.0),
    )
    parameters = shape.width * (12 * shape.layers * shape.width + tokenizer.size + window)
    _require_room(parameters, config, tokens_per_step, device, "Lower --width, --layers, --batch or --window.")
    with torch.random.fork_rng(devices=[]), loading.quiet():
        torch.default_generator.manual_seed(seed)
        module = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="sdpa", dtype=torch.float32)
    return Network(module.eval().to(device), "the new model")


def copied(files: Files, device: str, tokens_per_step: int) -> Network:
    """Never the one that other commands share, whose layers are packed and frozen."""
    if files.config.get("quantization_config"):
        raise Error(
            f"{files.name} is quantized, so its weights cannot be trained. Use the model that it was made from."
        )
    advice = "Use a smaller model, or lower --batch or --window."
    _require_room(checkpoint.stored_numbers(files), None, tokens_per_step, device, advice)
    network = loading.load_network(files, placement.plan(files, device, "float32"), lambda: None, stock=True)
    _require_room(network.module.num_parameters(), network.config, tokens_per_step, device, advice)
    network.module.requires_grad_(True)
    return network


def _require_room(parameters: int, config: Any, tokens_per_step: int, device: str, advice: str) -> None:
    """A low estimate: for each token, a step keeps two sets of logits and about 16 vectors in each block."""
    block = 16 * getattr(config, "hidden_size", 0)
    per_token = 2 * getattr(config, "vocab_size", 0) + block * getattr(config, "num_hidden_layers", 0)
    needed, memory = BYTES_PER_PARAMETER * parameters + 4 * per_token * tokens_per_step, placement.memory_of(device)
    if needed > memory:
        raise Error(f"this training needs {needed / 1e9:,.1f} GB, and {device} has {memory / 1e9:,.1f} GB. {advice}")


def save(network: Network, contents: vocabulary.Contents, folder: str) -> None:
    """An ordinary Hugging Face folder, with these other files."""
    module = network.module
    try:
        module.generation_config.validate(strict=True)
    except ValueError:  # transformers loads settings that it refuses to save
        kept = {key: getattr(module.generation_config, key) for key in ("bos_token_id", "eos_token_id")}
        module.generation_config = transformers.GenerationConfig(**kept)
    with saved_whole(folder) as draft, loading.quiet():
        vocabulary.write(contents, draft)
        try:
            module.save_pretrained(draft)
        except SafetensorError as error:
            raise Error(f"{folder} could not be saved: {first_line(error)}.") from error
        for weights in draft.glob("*.safetensors"):
            shutil.copymode(draft / "config.json", weights)  # the library makes them private, whatever the umask
