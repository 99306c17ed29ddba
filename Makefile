PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

# Two test processes share the cores. If torch's idle threads spun instead of sleeping, training would take five times
# as long.
PYTEST := OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --quiet
SIDE_BY_SIDE := $(MAKE) --no-print-directory --jobs=2 --keep-going
QUICK_FIRST_HALF := tests/synth/engines tests/synth/sampling tests/synth/rules tests/synth/privacy tests/synth/test_api.py
FIRST_HALF := tests/docs tests/pipeline/airflow tests/test_installed.py tests/jobs/test_refresh.py tests/jobs/test_windows.py tests/jobs/test_audit.py tests/jobs/test_related_refresh.py tests/jobs/test_sign_off.py tests/jobs/test_sql_translation.py tests/pipeline/report tests/synth/history tests/jobs/test_many_tables.py tests/pipeline/spark
FIRST_SERVICES := $(patsubst %,tests/services/test_%.py,scheduler drift_rates backfill related_dag)
PORT ?= 8080

.PHONY: install demo airflow check check-first-half check-second-half test test-first-half test-second-half test-services first-services other-services lint

install: .venv/.development

demo: .venv/.product
	$(BIN)/synthouse demo

airflow: .venv/.development
	@exec $(BIN)/python tools/local_airflow.py --port $(PORT) $(if $(DAGS),--dags '$(DAGS)')

# Each suite runs as two fixed halves, one for each core. Hypothesis draws on the modules imported so far, so tests
# that moved between processes would not get the same examples from the same seed.
check: .venv/.development
	@$(SIDE_BY_SIDE) check-first-half check-second-half lint

check-first-half: .venv/.development
	$(PYTEST) -m 'not jvm and not slow' $(QUICK_FIRST_HALF)

check-second-half: .venv/.development
	$(PYTEST) -m 'not jvm and not slow' $(addprefix --ignore=,$(QUICK_FIRST_HALF) tests/services)

test: .venv/.development
	@$(SIDE_BY_SIDE) test-first-half test-second-half

test-first-half: .venv/.development
	$(PYTEST) $(FIRST_HALF)

test-second-half: .venv/.development
	$(PYTEST) $(addprefix --ignore=,$(FIRST_HALF) tests/services)

test-services: .venv/.development
	@$(SIDE_BY_SIDE) first-services other-services

first-services: .venv/.development
	$(PYTEST) $(FIRST_SERVICES)

other-services: .venv/.development
	$(PYTEST) tests/services $(addprefix --ignore=,$(FIRST_SERVICES))

# Docker cannot make the workdir's mount point, because it mounts the folder around it read-only.
dags/configs/.synthouse:
	@mkdir -p $@

# 32 random bytes in URL-safe Base64, as a Fernet key must be.
docker/.env: | dags/configs/.synthouse
	@umask 077; for name in POSTGRES_PASSWORD REDIS_PASSWORD FERNET_KEY API_SECRET JWT_SECRET; do \
		echo "$$name=$$(head -c 32 /dev/urandom | base64 | tr +/ -_)"; done > $@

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
	$(INSTALL) '.[java,airflow,delta,iceberg,dev]'
	@touch $@ .venv/.product
