"""Where a network keeps its parts, found by structure and not by a list of architectures."""

from typing import Any

from torch import nn

from llmscope.errors import Error


def blocks(model: Any, name: str) -> list[nn.Module]:
    """The outermost list of modules, in the text decoder, that is as long as the model is deep."""
    config = model.config.get_text_config()
    depth = getattr(config, "decoder_layers", None) or config.num_hidden_layers
    for root in (model.get_decoder(), model):
        lists = [
            (path.count("."), list(module))
            for path, module in root.named_modules()
            if isinstance(module, nn.ModuleList) and len(module) == depth
        ]
        if lists:
            return min(lists, key=lambda found: found[0])[1]
    raise Error(f"{name} is not a plain stack of blocks, so llmscope cannot look inside it.")


def attention_modules(block: nn.Module) -> list[nn.Module]:
    """A block's attention, with any wrappers around it. There is none in a state-space block."""
    return [module for module in block.modules() if "attention" in type(module).__name__.lower()]
