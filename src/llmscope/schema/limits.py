"""Sizes past which input is refused instead of exhausting memory. docs/limits.md lists them."""

TEXT_CHARACTERS = 32_000_000
CELL_CHARACTERS = 1_000_000
ROWS_PER_INPUT = 5_000_000
SIMILARITY_WORDS = 5_000
ATTENTION_TOKENS = 4_096
SAMPLES = 100_000
NEW_TOKENS = 1_000_000
