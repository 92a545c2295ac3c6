# Needs only Python 3.11+ and make. Everything else goes into .venv/ and .tools/.
PYTHON ?= python3
WORKERS ?= 4
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: test test-long test-image lint format demo kafka chaos bench generate tools bytecode pins

test: lint tools bytecode
	$(BIN)/pytest -n $(WORKERS) $(ARGS)

test-long: tools
	$(BIN)/pytest -m long $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy $(wildcard bridge dev benchmarks dashboards)
	$(BIN)/lint-imports --no-logo

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

demo: $(INSTALLED)
	@$(BIN)/python -m dev.demo $(ARGS)

kafka: $(INSTALLED)
	@$(BIN)/python -m dev.kafka $(ARGS)

chaos: $(INSTALLED)
	@$(BIN)/python -m dev.chaos $(ARGS)

bench: bytecode
	@$(BIN)/python -m benchmarks $(ARGS)

generate: $(INSTALLED)
	$(BIN)/python -m dashboards
	$(BIN)/python -m dev.generate

tools: $(INSTALLED)
	$(BIN)/python -m dev.toolchain

# As pip does when it installs. Under PYTHONDONTWRITEBYTECODE, every start would compile the source.
bytecode: $(INSTALLED)
	@$(BIN)/python -m compileall -q bridge dev

pins: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make pins" --output-file requirements-dev.txt $(ARGS)

$(INSTALLED): requirements-dev.txt pyproject.toml | $(BIN)/pip
	@echo "Installing Python packages into .venv"
	@$(BIN)/pip install --quiet --disable-pip-version-check -r requirements-dev.txt --editable .
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: name one with PYTHON=")'
	$(PYTHON) -m venv .venv

test-image: $(INSTALLED)
	$(BIN)/python -m dev.image
