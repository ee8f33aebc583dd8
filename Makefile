PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: run test lint bench install pins

run: $(INSTALLED)
	$(BIN)/shardline run configs/quickstart.yaml

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(INSTALLED)

# Without bytecode, imports and Ray's start take two to three times as long.
$(INSTALLED): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode -r requirements.txt -e .
	$(BIN)/python -m compileall -q src
	touch $@

# Rewrites requirements.txt from pyproject.toml, and keeps the pins that still fit.
pins:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header \
		--extra dev pyproject.toml -o requirements.txt
