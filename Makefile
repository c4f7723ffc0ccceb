PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
# On Python 3.11, the newest anndata would hold pandas back at version 2.
VERSIONS = "pandas>=3"

.PHONY: demo docs test test-lowest test-deployments lint bench

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

# The manual and the API reference. -E reads every page again, so that no warning is missed.
docs: $(VENV)/.installed-test
	$(BIN)/sphinx-build -q -E --fail-on-warning docs build/docs

# TESTS holds further arguments for pytest.
test: lint docs
	$(BIN)/pytest -n 2 --dist loadfile $(TESTS)

# The same on the lowest versions that pyproject.toml allows. The test tools stay at their newest.
test-lowest: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --resolution lowest-direct --no-deps \
		--extra all --extra docs pyproject.toml > $(VENV)/lowest.txt
	$(MAKE) test demo VENV=$(VENV)-lowest VERSIONS="--constraints $(VENV)/lowest.txt"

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

$(VENV)/.installed-test: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[test]" $(VERSIONS)
	touch $@ $(VENV)/.installed
