PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: demo docs test test-deployments lint bench

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

# The manual and the API reference. -E reads every page again, so that no warning is missed.
docs: $(VENV)/.installed-test
	$(BIN)/sphinx-build -q -E --fail-on-warning docs build/docs

test: lint docs
	$(BIN)/pytest -n 2 --dist loadfile

# Each test says what it needs besides, and is skipped without it.
test-deployments: $(VENV)/.installed-test
	$(INSTALL) --editable ".[test-deployments]"
	$(BIN)/pytest -m deployment -rs tests/cluster

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# BENCH=--trial keeps to small sizes.
bench: $(VENV)/.installed .venv-adelie/.installed
	$(INSTALL) --editable ".[bench]"
	$(BIN)/python benchmarks/doors.py --adelie .venv-adelie/bin/python $(BENCH)

# adelie needs NumPy 1, so it gets an environment of its own.
.venv-adelie/.installed:
	$(PYTHON) -m venv .venv-adelie
	.venv-adelie/bin/pip install --quiet adelie pandas scikit-learn zarr "numpy<2"
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

# On Python 3.11, the newest anndata would hold pandas back at version 2.
$(VENV)/.installed-test: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[test]" "pandas>=3"
	touch $@ $(VENV)/.installed
