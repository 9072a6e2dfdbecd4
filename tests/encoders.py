"""Tiny random encoders and sentence models, and stock transformers' vectors for any model."""

import json
from functools import lru_cache
from pathlib import Path

import stock
import tiny
import tokenizers
import torch
import transformers
from safetensors.torch import save_file

ENCODERS = {
    "bert": tiny.SMALL | {"intermediate_size": 48},
    "roberta": tiny.SMALL | {"intermediate_size": 48},
    "mpnet": tiny.SMALL | {"intermediate_size": 48},
    "distilbert": tiny.SMALL | {"hidden_dim": 48},
}


def build(folder, architecture="bert", **saving):
    """An encoder whose tokenizer puts <s> and </s> around a text."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=tiny.ROWS, pad_token_id=1, **ENCODERS[architecture]
    )
    model = transformers.AutoModel.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(folder, **saving)
    tokenizer = tiny.byte_tokenizer()
    tokenizer.add_special_tokens(["<end>"])  # not the padding's id, which RoBERTa gives no position
    ends = [(token, tokenizer.token_to_id(token)) for token in ("<s>", "<end>")]
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<s> $A <end>", special_tokens=ends)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="</s>").save_pretrained(folder)
    return str(folder)


def add_modules(folder, *modules, **settings):
    """Make a sentence model of a folder. Each module is its kind, its config and any weights."""
    listed = [{"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"}]
    for at, (kind, config, *weights) in enumerate(modules, 1):
        path = Path(folder, f"{at}_{kind}")
        listed.append({"idx": at, "name": str(at), "path": path.name, "type": f"sentence_transformers.models.{kind}"})
        path.mkdir()
        (path / "config.json").write_text(json.dumps(config))
        for tensors in weights:
            save_file(tensors, path / "model.safetensors")
    Path(folder, "modules.json").write_text(json.dumps(listed))
    Path(folder, "sentence_bert_config.json").write_text(json.dumps(settings))
    return str(folder)


@lru_cache(maxsize=4)
def model(name):
    return transformers.AutoModel.from_pretrained(stock.folder(name), dtype=torch.float32, attn_implementation="eager")


def table(name):
    return model(name).get_input_embeddings().weight.detach()


@torch.no_grad()
def states(name, ids):
    """transformers' `hidden_states`: the embeddings, then one [position, d_model] after each block."""
    return [state[0] for state in model(name)(torch.tensor([ids]), output_hidden_states=True).hidden_states]


def cosine(a, b):
    return float(torch.cosine_similarity(a.double(), b.double(), dim=0))
