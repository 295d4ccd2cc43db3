PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses 4 --dist worksteal
SQLITE_TESTS := tests/accounts/test_*.py tests/jobs tests/merges tests/searches/test_portal.py tests/databases/api \
	tests/portal/api tests/portal/test_security.py \
	$(patsubst %,tests/databases/services/test_%.py,concurrency corruption leases usage)

.PHONY: demo test lint tools check-install pins

demo: .venv/.product
	$(BIN)/blastdepot demo --home .demo $(ARGS)

# TEST_ENGINE applies to the pytest process. Subprocesses use SQLite unless a test overrides it.
# Repeating every in-process test on SQLite would exceed ten minutes, so SQLITE_TESTS selects a subset.
test: .venv/.dev tools
	TEST_ENGINE=postgresql $(PYTEST) $(ARGS)
	$(if $(ARGS),,$(PYTEST) -m sql $(SQLITE_TESTS))

lint: .venv/.dev
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

tools:
	scripts/install-test-tools

check-install: .venv/.dev tools
	$(BIN)/python -m scripts.check_install $(ARGS)

# Pin the tested dependency versions as name==version, without the editable install.
pins: .venv/.dev
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || \
		{ echo "BLAST Depot requires Python 3.15 or newer. Set PYTHON: make PYTHON=python3.15 ..." >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv (about 1 minute)." >&2
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv (1 to 2 minutes)." >&2
	$(INSTALL) '.[dev]'
	touch $@ .venv/.product
