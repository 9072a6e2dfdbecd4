"""Learn merges within words that are split at white space, with the Rust trainer."""

import sys
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

path, merges = sys.argv[1], int(sys.argv[2])
alphabet = {char for char in set(Path(path).read_text(encoding="utf-8")) if not char.isspace()}
tokenizer = Tokenizer(models.BPE())
tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer.train([path], trainers.BpeTrainer(vocab_size=len(alphabet) + merges, show_progress=False))
print(tokenizer.get_vocab_size() - len(alphabet))
