# Every target does its own set-up. PYTHON picks the interpreter for the environments.
PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/.installed
PROTOC := .envs/protoc/.installed
OLDEST := .envs/oldest/.installed

.PHONY: demo test test-quick lint format stubs check-stubs test-oldest test-install bench bench-view bench-figures bench-data fuzz clean

demo: $(VENV)
	$(BIN)/trackscore demo

test: .venv/.dev-installed
	$(BIN)/pytest --numprocesses=2 --dist=loadfile $(PYTEST_ARGS)

# The scoring rules and the readers of rows, in under a minute.
QUICK := tests/test_imports.py tests/test_entry_points.py tests/conformance/test_conformance.py tests/client/test_rows.py \
	tests/client/test_text_rows.py tests/tools/files tests/server/verifiers/tracks tests/server/verifiers/test_temporal.py \
	tests/server/verifiers/test_format_weight.py tests/server/verifiers/test_spellings.py \
	tests/server/verifiers/text/test_final_answers.py
test-quick: .venv/.dev-installed
	$(BIN)/pytest --quiet --numprocesses=2 --dist=worksteal $(QUICK) $(PYTEST_ARGS)

lint: .venv/.dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/buf lint
	$(BIN)/buf format --diff --exit-code

format: .venv/.dev-installed
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/buf format --write

stubs: $(PROTOC)
	scripts/generate-stubs .envs/protoc/bin/python client

check-stubs: $(PROTOC)
	rm -rf .envs/stubs && mkdir .envs/stubs
	scripts/generate-stubs .envs/protoc/bin/python .envs/stubs
	diff -r -x __init__.py -x __pycache__ .envs/stubs/trackscore/v1 client/trackscore/v1

# The client's tests with the oldest grpcio and protobuf that it claims, and nothing of the server extra.
test-oldest: $(OLDEST) $(VENV)
	TRACKSCORE_TEST_SERVER_PYTHON=$(CURDIR)/$(BIN)/python .envs/oldest/bin/pytest tests/client

test-install: .venv/.dev-installed
	scripts/check-install $(BIN)/python

bench: .venv/.dev-installed
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

bench-view: .venv/.dev-installed
	$(BIN)/python -m benchmarks.viewer $(BENCH_ARGS)

bench-figures: .venv/.dev-installed
	$(BIN)/python -m benchmarks.figures

bench-data: .venv/.dev-installed
	$(BIN)/python -m benchmarks.own_data $(BENCH_ARGS)

fuzz: .venv/.dev-installed
	$(BIN)/pip install --quiet -c constraints.txt atheris
	$(BIN)/python -m tests.fuzz.run $(FUZZ_ARGS)

clean:
	rm -rf .venv .envs

-include tests/trainers/targets.mk tests/stack/targets.mk tests/models/targets.mk

$(VENV): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[server]"
	touch $@

.venv/.dev-installed: $(VENV) requirements-dev.txt
	$(BIN)/pip install --quiet -c constraints.txt -r requirements-dev.txt
	touch $@

# Stubs from this generator load on protobuf 4.25 to 7; newer ones refuse older runtimes.
# It needs Python 3.12 or older, and would drag the main environment's protobuf down to 4.
$(PROTOC):
	$(PYTHON) -m venv .envs/protoc
	.envs/protoc/bin/pip install --quiet grpcio-tools==1.62.3 setuptools
	touch $@

$(OLDEST): pyproject.toml
	$(PYTHON) -m venv .envs/oldest
	.envs/oldest/bin/pip install --quiet grpcio==1.62.0 protobuf==4.25.0 hypothesis psutil pytest pytest-timeout -e .
	touch $@
