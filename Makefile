PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test test-install

demo: .venv/installed
	$(BIN)/kappafold demo --force

docs: .venv/installed-dev
	$(BIN)/mkdocs build

# Two test processes fill two cores, so the libraries' own threads would only spin.
test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

test-install: | $(BIN)/pip
	PYTHON=$(BIN)/python tests/install.sh

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e ".[learn,cluster]" --group dev
	touch $@ .venv/installed
