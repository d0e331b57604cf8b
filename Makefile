PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench pictures

demo: .venv/.monitor
	$(BIN)/inductop demo

test: .venv/.tests
	$(BIN)/pytest -n 2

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
