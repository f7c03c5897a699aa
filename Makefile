PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint benchmarks

demo: $(VENV)/.package
	$(BIN)/lightning-fair fit

test: $(VENV)/.development
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(TEST_ARGS)

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.development
	$(INSTALL) --no-deps --requirement benchmarks/peers.txt
	$(BIN)/python -m benchmarks $(BENCHMARK_ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.package: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV), which takes a few minutes the first time."
	$(INSTALL) --editable '.[all]'
	@touch $@

# W&B's sweep engine asks for an old NumPy that it does not need.
$(VENV)/.development: $(VENV)/.package
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps sweeps==0.3.0
	@touch $@
