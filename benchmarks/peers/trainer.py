"""transformers' Trainer, from random weights, on the config and tokenizer in a folder. It prints its training time.

trainer.py FOLDER CORPUS STEPS BATCH DTYPE
"""

import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers

folder, corpus, steps, batch = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
config = transformers.AutoConfig.from_pretrained(folder)
ids = torch.tensor(transformers.AutoTokenizer.from_pretrained(folder)(corpus.read_text(encoding="utf-8")).input_ids)
windows = ids.unfold(0, config.n_positions, config.n_positions)
with tempfile.TemporaryDirectory() as scratch:
    arguments = transformers.TrainingArguments(
        scratch,
        max_steps=steps,
        per_device_train_batch_size=batch,
        dataloader_drop_last=True,
        learning_rate=3e-3,
        use_cpu=True,
        bf16=sys.argv[5] == "bfloat16",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    trainer = transformers.Trainer(model, arguments, train_dataset=[{"input_ids": w, "labels": w} for w in windows])
    start = time.perf_counter()
    trainer.train()
    print(time.perf_counter() - start)
