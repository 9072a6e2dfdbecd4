"""Write GPT-2 as a float32 GGUF file, for llama.cpp."""

import json
import sys

import gguf
from transformers import AutoModelForCausalLM, AutoTokenizer

name, path = sys.argv[1:]
model = AutoModelForCausalLM.from_pretrained(name)
config, bpe = model.config, json.loads(AutoTokenizer.from_pretrained(name).backend_tokenizer.to_str())["model"]

writer = gguf.GGUFWriter(path, "gpt2")
writer.add_block_count(config.n_layer)
writer.add_context_length(config.n_positions)
writer.add_embedding_length(config.n_embd)
writer.add_feed_forward_length(4 * config.n_embd)
writer.add_head_count(config.n_head)
writer.add_layer_norm_eps(config.layer_norm_epsilon)
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("gpt-2")
writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
writer.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
writer.add_bos_token_id(config.bos_token_id)
writer.add_eos_token_id(config.eos_token_id)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config.n_layer)
for key, tensor in model.named_parameters():
    transposed = ".h." in key and tensor.ndim == 2  # GPT-2 keeps its linear layers input-major
    array = (tensor.T if transposed else tensor).detach().contiguous().numpy()
    writer.add_tensor(names.get_name(key, try_suffixes=(".weight", ".bias")), array)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
