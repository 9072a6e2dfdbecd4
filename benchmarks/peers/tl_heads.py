"""The head that TransformerLens finds: MODEL TEXT QUERY KEY for two positions, or just MODEL for induction."""

import sys

import torch
from transformer_lens.model_bridge import TransformerBridge

name, *question = sys.argv[1:]
model = TransformerBridge.boot_transformers(name, device="cpu")
if question:
    text, query, key = question
    tokens = model.to_tokens(text, prepend_bos=False)
else:
    once = torch.randperm(model.cfg.d_vocab - 1, generator=torch.Generator().manual_seed(0))[:50]
    tokens = torch.cat([torch.tensor([model.tokenizer.bos_token_id]), once, once])[None]

with torch.inference_mode():
    _, cache = model.run_with_cache(tokens, names_filter=lambda hook: hook.endswith("hook_pattern"))
weights = torch.cat([cache["pattern", layer] for layer in range(model.cfg.n_layers)])  # [layer, head, query, key]
scores = weights[..., int(query), int(key)] if question else weights.diagonal(-49, 2, 3)[..., 2:].mean(-1)
print(*divmod(int(scores.argmax()), model.cfg.n_heads), float(scores.max()))
