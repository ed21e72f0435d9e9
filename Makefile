# Each target first installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-lowest lint

demo: .venv/installed
	$(BIN)/ptl distort
	$(BIN)/ptl train
	$(BIN)/ptl views

test: .venv/installed-dev
	$(BIN)/pytest

# In a second environment, where each `>=` in pyproject.toml is taken at its word.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	sed -n 's/^ *"\(.*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml > .venv-lowest/lowest.txt
	.venv-lowest/bin/pip install --constraint .venv-lowest/lowest.txt --editable ".[dev]"
	.venv-lowest/bin/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[dev]"
	touch $@ .venv/installed
