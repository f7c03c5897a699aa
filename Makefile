PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PUBLIC := lightning_fair $(addprefix lightning_fair.,adversaries audit callbacks constraints datamodules metrics \
	networks report schema study trust_region)

.PHONY: demo test lint docs benchmarks

demo: $(VENV)/.package
	@echo "The paper's robust model. It is accurate and robust, and selects one group more often than the other."
	$(BIN)/lightning-fair fit --config configs/demo.yaml
	@echo "The same data under a limit of 0.05 on that gap."
	$(BIN)/lightning-fair fit --config configs/demo.yaml --model.constraint.limit=0.05

test: $(VENV)/.development
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(TEST_ARGS)

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.development
	$(BIN)/pdoc --docformat google --no-show-source --output-directory build/api $(PUBLIC)

benchmarks: $(VENV)/.peers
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

$(VENV)/.peers: $(VENV)/.development benchmarks/peers.txt
	$(INSTALL) --no-deps --requirement benchmarks/peers.txt
	@touch $@
