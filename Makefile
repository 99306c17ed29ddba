PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint

demo: .venv/.product
	$(BIN)/synthouse demo

test: .venv/.development
	$(BIN)/pytest

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The java extra serves only where the machine has no usable Java.
.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing synthouse into .venv, which takes a few minutes the first time."
	$(INSTALL) '.[java]'
	@touch $@

.venv/.development: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing synthouse, Airflow and the development tools into .venv."
	$(INSTALL) '.[java,airflow,dev]'
	@touch $@ .venv/.product
