# Needs only Python 3.14. `make demo PYTHON=python3.15 VENV=.venv-315` picks another.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BENCHMARKS ?= kernels slides paths workflow healthy surrogates interfaces overhead sizes limits mixture bulk validity search coverage runs

.PHONY: demo test test-slow test-ecosystem lint docs notebooks benchmarks benchmarks-nutpie

demo: $(VENV)/.package
	$(BIN)/gapdiag demo

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m "not slow"

test-slow: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m slow

# nutpie becomes pm.sample's default wherever it is installed, so give this a VENV of its own.
test-ecosystem: $(VENV)/.ecosystem
	$(BIN)/python -c "import bambi, nutpie, pymc_extras"
	$(BIN)/python -m pytest tests/ecosystem

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict
	$(BIN)/python docs/run_examples.py

notebooks: $(VENV)/.docs
	PATH="$(abspath $(BIN)):$$PATH" GAPDIAG_QUICK=1 jupyter execute notebooks/*.ipynb

benchmarks: $(VENV)/.bench
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

benchmarks-nutpie: $(VENV)/.ecosystem
	$(BIN)/python -m benchmarks.samplers
	$(BIN)/python -m benchmarks.overhead nutpie
	$(BIN)/python -m benchmarks.field

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.dev $(VENV)/.docs $(VENV)/.bench $(VENV)/.ecosystem: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
