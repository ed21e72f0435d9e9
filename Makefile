# Each target first installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-lowest lint

# A thread for each process, or their idle threads would spin on one another's cores.
test test-lowest: export OMP_NUM_THREADS = 1

demo: .venv/installed
	$(BIN)/ptl distort
	$(BIN)/ptl train
	$(BIN)/ptl views

test: .venv/installed-dev
	$(BIN)/$(PYTEST)

# In a second environment, where each `>=` in pyproject.toml is taken at its word.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	sed -n 's/^ *"\(.*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml > .venv-lowest/lowest.txt
	.venv-lowest/bin/pip install --constraint .venv-lowest/lowest.txt --editable ".[dev]"
	.venv-lowest/bin/$(PYTEST)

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
