PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install bench pictures reference

demo: install
	$(BIN)/llmscope tokenize "unbelievable" -f table
	$(BIN)/llmscope logits "The capital of France is" -n 5 -f table
	$(BIN)/llmscope attention "The cat is big, it must have eaten a lot." --layer 4 --head 3 -f table
	$(BIN)/llmscope loss "The old man the boats." --by word -f table

test: install
	$(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

pictures: install
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python scripts/pictures.py docs/guide.md

reference: install
	$(BIN)/python scripts/reference.py > docs/commands.md

# An editable install compiles nothing, and where Python may not write bytecode every command would pay for that.
install: .venv/installed
	@$(BIN)/python -m compileall -q src

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

bench: install benchmarks/.peers/installed benchmarks/.peers-tl/installed
	$(BIN)/python benchmarks/run.py $(ONLY)

benchmarks/.peers/installed: benchmarks/peers.txt constraints.txt
	$(PYTHON) -m venv benchmarks/.peers
	benchmarks/.peers/bin/pip install --quiet --constraint constraints.txt --requirement benchmarks/peers.txt
	touch $@

# TransformerLens asks for an older transformers than the other peers get.
benchmarks/.peers-tl/installed: constraints.txt
	$(PYTHON) -m venv benchmarks/.peers-tl
	benchmarks/.peers-tl/bin/pip install --quiet transformer-lens==4.5.0 $$(grep ^torch== constraints.txt)
	touch $@
