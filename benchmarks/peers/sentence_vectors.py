"""A file's lines as vectors in a .npy file, with sentence-transformers. Prints the seconds after loading."""

import sys
import time
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

name, source, target = sys.argv[1:]
model = SentenceTransformer(name, device="cpu")
start = time.perf_counter()
np.save(target, model.encode(Path(source).read_text(encoding="utf-8").splitlines()))
print(time.perf_counter() - start)
