PYTHON ?= python3
SOURCE := api indexer readmodel schema scripts
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Strict mode links each source file into a tree that mypy and import-linter can read as `ledgerfold`.
EDITABLE := --no-build-isolation --config-settings editable_mode=strict --editable
# Tests spend much of their time waiting, so three at once pay off even on two cores.
JOBS ?= -n 3

.PHONY: help demo run reindex replay-failed test test-all soak lint format docs bench clean FORCE
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s  %s\n", $$1, $$2 }' Makefile
	@echo 'Pass arguments with ARGS, as in: make test ARGS="-k embedded"'

# `exec` leaves no shell between make and the command, so a signal to make reaches it.
demo: .venv/.linked ## Index a simulated chain, with no set-up
	@exec $(BIN)/ledgerfold demo $(ARGS)

run: .venv/.linked ## Run the worker and the API
	@exec $(BIN)/ledgerfold run $(ARGS)

reindex: .venv/.linked ## Rebuild the read models from the log
	@exec $(BIN)/ledgerfold reindex $(ARGS)

replay-failed: .venv/.linked ## Fold quarantined events again
	@exec $(BIN)/ledgerfold replay-failed $(ARGS)

test: .venv/.dev ## Run the tests, on a real PostgreSQL
	@exec $(BIN)/pytest $(JOBS) -m "not services" $(ARGS)

test-all: .venv/.dev ## Run them with those that need another program, or that install the wheel
	@exec $(BIN)/pytest $(JOBS) $(ARGS)

soak: .venv/.dev ## Run the simulation of faults over many seeds
	@exec $(BIN)/python -m tests.soak $(ARGS)

lint: .venv/.dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev ## Format the code and sort its imports
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

docs: .venv/.dev ## Write the reference pages and .env.example from the code
	@exec $(BIN)/python -m tests.docs.generate

bench: .venv/.dev ## Run the benchmarks
	@exec $(BIN)/python -m tests.bench $(ARGS)

clean: ## Remove the environment and caches; indexed data stays
	rm -rf .venv build dist *.egg-info .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
	find $(SOURCE) tests -name __pycache__ -prune -exec rm -rf {} +

.venv/.created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Ledgerfold needs Python 3.11 or later, and \`$(PYTHON) -V\` says: $$($(PYTHON) -V 2>&1)" >&2; \
		echo "Name a newer one, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	@touch $@

# Rewritten only when a source file is added, renamed or removed, which is when the links go stale.
.venv/.files: .venv/.created FORCE
	@find $(SOURCE) docs -name __pycache__ -prune -o -type f ! -name '.*' -print | LC_ALL=C sort > $@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

.venv/.linked: .venv/.files pyproject.toml constraints.txt
	@echo "Installing Ledgerfold into .venv"
	@$(INSTALL) setuptools
	@$(INSTALL) $(EDITABLE) '.[embedded]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | .venv/.linked
	@echo "Installing the development tools into .venv"
	@$(INSTALL) $(EDITABLE) '.[embedded,dev]'
	@touch $@
