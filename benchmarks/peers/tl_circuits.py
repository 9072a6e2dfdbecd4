"""TransformerLens on GPT-2: JOB PROMPT TARGET VERSUS [SOURCE]. Prints its finding, then its seconds after loading."""

import sys
import time

import torch
from transformer_lens.model_bridge import TransformerBridge

job, prompt, target, versus, *source = sys.argv[1:]
torch.set_grad_enabled(False)
model = TransformerBridge.boot_transformers("openai-community/gpt2", device="cpu")
tokens = model.to_tokens(prompt, prepend_bos=True)
target, versus = (model.to_single_token(f" {word}") for word in (target, versus))
layers, heads = range(model.cfg.n_layers), range(model.cfg.n_heads)


def lens():
    _, cache = model.run_with_cache(tokens, names_filter=lambda name: name.endswith("hook_resid_post"))
    states = torch.stack([cache["resid_post", layer][:, -1] for layer in layers])
    return model.unembed(model.ln_final(states))[:, 0].softmax(-1).topk(10).values[:, 0]


def direct():
    model.enable_compatibility_mode(disable_warnings=True)  # folds the norms into the weights
    _, cache = model.run_with_cache(tokens)
    written = cache.stack_head_results(pos_slice=-1, apply_ln=True)[:, 0]
    return written @ (model.W_U[:, target] - model.W_U[:, versus])


def sweep():
    names = [f"blocks.{layer}.attn.hook_z" for layer in layers]
    if source:
        _, cache = model.run_with_cache(model.to_tokens(source[0], prepend_bos=True), names_filter=names)

    def difference(name=None, head=None):
        def replace(z, hook):
            z[:, :, head] = cache[name][:, :, head] if source else 0
            return z

        logits = model.run_with_hooks(tokens, fwd_hooks=[(name, replace)] if name else [])[0, -1]
        return logits[target] - logits[versus]

    return torch.stack([difference(name, head) for name in names for head in heads]) - difference()


start = time.perf_counter()
found = {"lens": lens, "direct": direct, "ablate": sweep, "patch": sweep}[job]()
seconds = time.perf_counter() - start
print(*found.tolist())
print(seconds)
