PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: install demo test lint bench clean

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q descant
	touch $@

demo: install
	$(BIN)/python examples/train_linear.py build

test: install
	$(BIN)/lit --succinct --verbose tests/filecheck
	$(BIN)/pytest --quiet --numprocesses auto

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/basedpyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports --no-cache

bench: install
	$(BIN)/python benchmarks/tabla_json.py
	$(BIN)/python benchmarks/language.py

clean:
	rm -rf $(VENV) build
