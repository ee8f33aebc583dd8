PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: run quick test lint bench install pins

run: $(INSTALLED)
	$(BIN)/shardline run configs/quickstart.yaml

quick: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not server and not slow"

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 3 --dist loadgroup

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# ONLY="tfrecord feed" picks some. docs/benchmarks.md says where the data comes from.
bench: .bench/installed
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/python -m benchmarks $(ONLY)

install: $(INSTALLED)

# Without bytecode, imports and Ray's start take two to three times as long.
$(INSTALLED): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode -r requirements.txt -e .
	$(BIN)/python -m compileall -q src
	touch $@

.bench/installed: $(INSTALLED) benchmarks/tfx-bsl.txt benchmarks/datatrove.txt
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode \
		--constraint requirements.txt -r pyproject.toml --extra bench
	$(BIN)/uv venv --quiet --clear --python .venv .bench/tfx-bsl
	$(BIN)/uv pip install --quiet --python .bench/tfx-bsl --no-deps -r benchmarks/tfx-bsl.txt
	$(BIN)/uv venv --quiet --clear --python .venv .bench/datatrove
	$(BIN)/uv pip install --quiet --python .bench/datatrove -r benchmarks/datatrove.txt
	$(BIN)/python -c 'from benchmarks import corpus; corpus.tokenizer_file(); corpus.minilm_files()'
	touch $@

# Rewrites requirements.txt from pyproject.toml, and keeps the pins that still fit.
pins:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header \
		--extra dev pyproject.toml -o requirements.txt
