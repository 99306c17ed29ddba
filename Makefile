PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

FIRST_HALF := tests/dags tests/test_installed.py
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet

.PHONY: demo test test-first-half test-second-half lint

demo: .venv/.product
	$(BIN)/synthouse demo

# Two fixed halves, a core each. Hypothesis draws on the modules imported so far, so tests
# that moved between processes would not get the same examples from the same seed.
test: .venv/.development
	@$(MAKE) --no-print-directory --jobs=2 --keep-going test-first-half test-second-half

test-first-half: .venv/.development
	$(PYTEST) $(FIRST_HALF)

test-second-half: .venv/.development
	$(PYTEST) $(addprefix --ignore=,$(FIRST_HALF))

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
