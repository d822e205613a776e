PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
# They are all slow, and collecting them alone takes ten seconds.
NODE_TESTS := tests/frontends/onnx/test_onnx_node_tests.py

.PHONY: install demo test test-slow test-models test-viewer test-install reference operators lint bench clean

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q descant
	touch $@

demo: install
	$(BIN)/python examples/train_linear.py build
	$(BIN)/python examples/train_on_tabla.py build

test: install
	$(BIN)/lit --succinct --verbose tests/filecheck
	$(BIN)/pytest --quiet --numprocesses auto --dist loadgroup -m 'not slow' --ignore $(NODE_TESTS)

test-slow: install
	$(BIN)/pytest --quiet --numprocesses auto --dist loadgroup -m slow

test-models: install
	$(BIN)/pip install --quiet torch==2.13.0 transformers onnxscript
	$(BIN)/pytest --quiet tests/pretrained

test-viewer: install
	$(BIN)/pytest --quiet tests/browser

test-install: install
	$(BIN)/pytest --quiet --numprocesses 2 tests/install

reference: install
	cd tests && $(BIN)/python -m support.reference && $(BIN)/python -m support.surface

operators: install
	cd tests && $(BIN)/python -m support.conformance

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/basedpyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports --no-cache

bench: install
	$(BIN)/pip install --quiet torch==2.13.0 transformers onnxscript
	$(BIN)/pip install --quiet --no-deps openvino  # Its one other dependency is for telemetry.
	$(BIN)/python benchmarks/ceilings.py
	$(BIN)/python benchmarks/tabla_json.py
	$(BIN)/python benchmarks/language.py
	$(BIN)/python benchmarks/onnx_models.py
	$(BIN)/python benchmarks/ceilings.py
	$(BIN)/python benchmarks/cpu.py
	$(BIN)/python benchmarks/cpu_layers.py
	$(BIN)/python benchmarks/trees.py
	$(BIN)/python benchmarks/torch_exports.py build/serving
	$(BIN)/python benchmarks/cpu_models.py build/serving
	$(BIN)/python benchmarks/serving.py build/serving
	$(BIN)/python benchmarks/quantization.py build/serving
	$(BIN)/python benchmarks/int4.py build/serving
	$(BIN)/python benchmarks/recsys.py
	$(BIN)/python benchmarks/schedules.py
	$(BIN)/python benchmarks/tabla_training.py
	$(BIN)/python benchmarks/fpga.py
	$(BIN)/python benchmarks/fpga_synthesis.py
	$(BIN)/python benchmarks/passes.py
	$(BIN)/python benchmarks/readers.py
	$(BIN)/python benchmarks/limits.py

clean:
	rm -rf $(VENV) build
