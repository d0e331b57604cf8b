PYTHON ?= python3
BIN := .venv/bin
TORCHES := 2.5.1 2.16.0
PROBE_TESTS := tests/runner/probe tests/cli/test_inspect.py

.PHONY: demo test test-torches lint bench pictures

demo: .venv/.monitor
	$(BIN)/inductop demo

test: .venv/.tests
	$(BIN)/pytest -n 2

# The probe's tests, on the oldest torch that is supported and on the newest. Each takes about 5 GB.
test-torches: $(TORCHES:%=.venv/torch-%/.tests)
	for torch in $(TORCHES); do .venv/torch-$$torch/bin/python -m pytest -n 2 $(PROBE_TESTS) || failed=1; done; exit $$failed

lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

bench: .venv/.tests
	$(BIN)/python -m benchmarks $(ARGS)

pictures: .venv/.monitor
	$(BIN)/python docs/pictures.py

.venv/.monitor: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

# The tests launch real jobs, with the releases that they were written against.
.venv/.tests: .venv/.monitor
	$(BIN)/pip install --quiet --editable '.[dev,torch]' torch==2.13.0
	touch $@

.venv/torch-%/.tests: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[dev,torch]' torch==$*
	touch $@
