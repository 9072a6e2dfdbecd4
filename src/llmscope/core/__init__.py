"""From a model's name to its files, tokenizer, embeddings and network. Each part loads when first used."""
