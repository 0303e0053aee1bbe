PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DEMO_READY := .venv/.demo-ready
# One more than the cores, since many tests wait for a process or a timer.
JOBS ?= $(shell $(PYTHON) -c "import os; print(min(os.cpu_count() + 1, 8))")
# Ray's tests go ahead of the others, since a starved node counts as dead.
POLITE_PYTEST := nice $(BIN)/python -m pytest
PYTEST := $(POLITE_PYTEST) -n $(JOBS) --dist loadgroup --no-loadscope-reorder
CORE_TESTS := tests/parity tests/data tests/engine tests/loader -m "not slow"
# Without bytecode, each process that a test starts would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup test quick lint types core-tests core-types
.PHONY: loader-tests tool-tests framework-tests cluster-tests
.PHONY: docs demo bench bench-peers primer soak lower-bounds matrix windows macos

setup: $(READY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# pip would compile every file, on one core. Like pip, this passes over those that do not compile.
SELDOM_IMPORTED := /(tests|transformers/models|ray/rllib|ray/serve|torch/testing)/
$(READY): requirements-dev.txt requirements-no-deps.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile -r requirements-dev.txt
	$(BIN)/python -m pip install --quiet --no-compile --no-deps -r requirements-no-deps.txt --editable .
	$(BIN)/python -W ignore -m compileall -qq -j0 -x '$(SELDOM_IMPORTED)' .venv/lib || true
	touch $@ $(DEMO_READY)

$(DEMO_READY): examples/requirements.txt pyproject.toml | $(BIN)/python
	@echo "Installing torch and what the demo needs into .venv, which takes a few minutes"
	$(BIN)/python -m pip install --quiet -r examples/requirements.txt --editable .
	touch $@

# The parts that cannot fill the cores go first, so that the run ends with the two that can.
test: lint
	$(MAKE) --keep-going --jobs=3 cluster-tests framework-tests types tool-tests loader-tests

quick: lint
	$(MAKE) --keep-going --jobs=2 core-tests core-types

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports

types: $(READY)
	for platform in linux darwin win32; do \
	  $(BIN)/mypy --platform $$platform --cache-dir .mypy_cache/$$platform || exit; \
	done
	$(BIN)/pyright

core-types: $(READY)
	$(BIN)/mypy --platform linux --cache-dir .mypy_cache/linux

# tests/conftest.py says what each part holds, and why they run apart.
loader-tests: $(READY)
	$(PYTEST) --quiet --durations=10 --part=loaders

tool-tests: $(READY)
	$(PYTEST) --quiet --durations=10 --part=tools

framework-tests: $(READY)
	$(POLITE_PYTEST) --quiet --part=frameworks

cluster-tests: $(READY)
	$(BIN)/python -m pytest --quiet --part=cluster

core-tests: $(READY)
	$(PYTEST) --quiet $(CORE_TESTS)

docs: $(READY)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

demo: $(DEMO_READY)
	$(BIN)/python -m examples.demo

primer: $(READY)
	$(BIN)/python -m tools.primer

bench: $(READY)
	$(BIN)/python -m benchmarks

bench-peers: $(READY)
	$(BIN)/python -m pip install --quiet -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks.training --peers
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.packing
	$(BIN)/python -m benchmarks.pretraining

soak: $(READY)
	$(BIN)/python -m tests.faults.soak --rounds 2000
	TEST_EFFORT=10 $(PYTEST) --quiet $$(grep -rl --include="*.py" "tests.effort" tests)

lower-bounds: $(READY)
	$(BIN)/python -m tools.lower_bounds

matrix: $(READY)
	$(BIN)/python -m tools.matrix

windows: $(READY)
	$(BIN)/python -m tools.platforms.windows

macos: $(READY)
	$(BIN)/python -m tools.platforms.macos
