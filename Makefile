PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Many tests wait for leases and timeouts. A file stays in one process, which sets its fixtures up once.
PARALLEL := -n 4 --dist loadfile --no-loadscope-reorder

.PHONY: help demo test test-lowest lint packaging bench constraints

help:
	@echo "make demo         install into .venv and run the demo"
	@echo "make test         run the tests; ARGS go to pytest"
	@echo "make test-lowest  run them at the lowest versions that pyproject.toml allows"
	@echo "make lint         check style, formatting, types and layers"
	@echo "make packaging    install from a wheel and from git, and try each"
	@echo "make bench        measure giveway beside its peers; ARGS=--help lists the options"
	@echo "make constraints  pin the newest versions in constraints.txt"

demo: .venv/installed
	$(BIN)/giveway demo

test: .venv/installed-dev
	@sh scripts/system-packages.sh
	@$(BIN)/python -m compileall -q src  # once, and not in each of the tests' many processes
	$(BIN)/python -m pytest $(PARALLEL) $(ARGS)

test-lowest: .venv/created
	@sh scripts/system-packages.sh
	$(PIP) uv
	PATH="$(CURDIR)/$(BIN):$$PATH" sh scripts/lowest.sh .venv-lowest
	PYTHONPATH="$(CURDIR)/src" .venv-lowest/bin/python -m pytest $(PARALLEL) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

packaging: .venv/installed-dev
	$(BIN)/python scripts/check_packaging.py

bench: .venv/installed-dev
	@$(BIN)/python -m benchmarks $(ARGS)

constraints: .venv/created
	$(PIP) uv
	PATH="$(CURDIR)/$(BIN):$$PATH" sh scripts/pin.sh

.venv/created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	  echo "giveway needs Python 3.11 or newer, and $(PYTHON) is $$($(PYTHON) -V 2>/dev/null || echo missing)."; \
	  echo "Name another one: make $(MAKECMDGOALS) PYTHON=python3.13"; exit 1; } >&2
	$(PYTHON) -m venv .venv
	@touch $@

.venv/installed: .venv/created pyproject.toml constraints.txt
	$(PIP) -c constraints.txt -e .
	@touch $@

.venv/installed-dev: .venv/created pyproject.toml constraints.txt
	$(PIP) -c constraints.txt -e '.[dev]'
	@touch $@ .venv/installed
