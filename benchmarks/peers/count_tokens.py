import sys

from transformers import AutoTokenizer

print(len(AutoTokenizer.from_pretrained(sys.argv[1])(sys.stdin.buffer.read().decode()).input_ids))
