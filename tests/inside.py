"""Where stock transformers keeps each architecture's parts, written out by name, and plain hooks on them."""

from contextlib import ExitStack
from typing import NamedTuple

import stock
import torch


class Names(NamedTuple):
    blocks: str
    tail: str  # the modules between the last block and the head
    heads: str | None  # the linear layer that reads the heads
    neurons: str | None  # and the one that reads the neurons
    attention_writer: str | None = None  # where that is another module
    mlp_writer: str | None = None


LLAMA = Names("model.layers", "model.norm", "self_attn.o_proj", "mlp.down_proj")
BLOOM = Names("transformer.h", "transformer.ln_f", "self_attention.dense", "mlp.dense_4h_to_h")
NAMES = {
    "gpt2": Names("transformer.h", "transformer.ln_f", "attn.c_proj", "mlp.c_proj"),
    "gpt_neo": Names("transformer.h", "transformer.ln_f", "attn.attention.out_proj", "mlp.c_proj"),
    "gpt_neox": Names("gpt_neox.layers", "gpt_neox.final_layer_norm", "attention.dense", "mlp.dense_4h_to_h"),
    **dict.fromkeys(["llama", "mistral", "qwen3", "cohere", "granite"], LLAMA),
    "mixtral": LLAMA._replace(neurons=None, mlp_writer="mlp"),
    "gemma2": LLAMA._replace(attention_writer="post_attention_layernorm", mlp_writer="post_feedforward_layernorm"),
    "opt": Names(
        "model.decoder.layers", "model.decoder.final_layer_norm model.decoder.project_out", "self_attn.out_proj", "fc2"
    ),
    "phi": Names("model.layers", "model.final_layernorm", "self_attn.dense", "mlp.fc2"),
    "falcon": BLOOM,
    "bloom": BLOOM,
    "mpt": Names("transformer.blocks", "transformer.norm_f", "attn.out_proj", "ffn.down_proj"),
    "mamba": Names("backbone.layers", "backbone.norm_f", None, None, attention_writer="mixer"),
}


class Inside:
    def __init__(self, name):
        self.model = stock.model(name)
        self.config = self.model.config
        self.names = NAMES[self.config.model_type]
        self.blocks = list(self.model.get_submodule(self.names.blocks))

    def modules(self, *paths):
        """By layer, at the first of the paths that there is."""
        path = next(filter(None, paths), None)
        return [block.get_submodule(path) for block in self.blocks] if path else []

    @property
    def attention_writers(self):
        return self.modules(self.names.attention_writer, self.names.heads)

    @property
    def mlp_writers(self):
        return self.modules(self.names.mlp_writer, self.names.neurons)

    @torch.no_grad()
    def logits(self, ids, module=None, change=None, given=False):
        """After the last token, with `change` editing the module's [position, width] input or output in place."""

        def hook(_, inputs, output=None):
            values = inputs if given else output
            change((values[0] if isinstance(values, tuple) else values).view(len(ids), -1))

        with ExitStack() as stack:
            if module:
                stack.enter_context((module.register_forward_pre_hook if given else module.register_forward_hook)(hook))
            return self.model(torch.tensor([ids]), use_cache=False).logits[0, -1]

    def read(self, ids, module, given=False):
        seen = []
        self.logits(ids, module, lambda values: seen.append(values.clone()), given)
        return seen[0]

    @torch.no_grad()
    def finish(self, states):
        """The final norm, the head, and each architecture's last step, by hand."""
        for path in self.names.tail.split():
            states = self.model.get_submodule(path)(states)
        logits = self.model.get_output_embeddings()(states)
        if cap := getattr(self.config, "final_logit_softcapping", None):
            logits = cap * torch.tanh(logits / cap)
        return logits * (getattr(self.config, "logit_scale", None) or 1) / getattr(self.config, "logits_scaling", 1)
