"""Sizes past which input is refused instead of exhausting memory. docs/shell.md lists them."""

TEXT_CHARACTERS = 32_000_000
CELL_CHARACTERS = 1_000_000
ROWS_PER_INPUT = 5_000_000
SIMILARITY_WORDS = 5_000
ATTENTION_TOKENS = 4_096
PASS_PER_TOKEN = 256  # tokens, where each takes a forward pass of its own
SAMPLES = 100_000
NEW_TOKENS = 1_000_000
