# The first of these that is a supported version, or else python3, so that the check can name it.
PYTHON ?= $(firstword $(foreach name,python3 python3.12 python3.11,$(shell $(name) .ci/check_python.py >/dev/null 2>&1 && echo $(name))) python3)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: install demo test lint bench soak

install: .venv/.installed

demo: install
	@$(BIN)/headrace demo

# Tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE, each would compile the source again.
test: lint
	@sh .ci/install-programs mosquitto mosquitto-clients postgresql chromium
	@$(BIN)/python -m compileall -q storage connectors flows query headrace
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev-installed
	@sh .ci/install-programs mosquitto postgresql influxdb
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/.dev-installed
	@sh .ci/install-programs mosquitto postgresql
	$(BIN)/python -m tests.soak $(ARGS)

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) .ci/check_python.py
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	@touch $@

.venv/.dev-installed: .venv/.installed
	$(PIP) --editable '.[dev]'
	@touch $@
