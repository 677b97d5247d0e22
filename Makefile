# Every target sets up .venv first, and needs only Python 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --progress-bar off --disable-pip-version-check --constraint constraints.txt
BENCH ?= $(patsubst tests/benchmarks/bench_%.py,%,$(sort $(wildcard tests/benchmarks/bench_*.py)))

.PHONY: run test test-fast test-gpu lint bench constraints

run: .venv/.runtime
	$(BIN)/trtdiff $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

# The tests that need no runner, browser or server.
test-fast: .venv/.dev
	$(BIN)/pytest -n 2 -m fast $(ARGS)

test-gpu: .venv/.dev
	$(if $(RUNNER),,$(error Name the runner to test, as in: make test-gpu RUNNER=trt-10.14))
	TRTDIFF_TEST_RUNNER=$(RUNNER) $(BIN)/pytest -m gpu $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	@set -e; for name in $(BENCH); do \
		printf '\n%s\n' $$name; $(BIN)/python -m tests.benchmarks.bench_$$name; \
	done

# Pins what pyproject.toml has gained. With ARGS=--upgrade, moves every pin forward.
constraints: .venv/.runtime
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--quiet --no-header --no-annotate --output-file constraints.txt $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("trtdiff needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing trtdiff into .venv"
	$(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing trtdiff and its test tools into .venv"
	$(INSTALL) --editable '.[dev]'
	@touch .venv/.runtime $@
