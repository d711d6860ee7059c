PYTHON ?= python3
BIN := .venv/bin
UV := $(or $(shell command -v uv),.tools/bin/uv)
SYNC := $(UV) sync --locked --compile-bytecode --inexact
# uv compiles the libraries, but not a project that is installed in place.
COMPILE := $(BIN)/python -m compileall -q src
QUICK := tests/core tests/cohorts tests/formats tests/web tests/study/site tests/study/test_metabric.py \
	tests/study/pooling tests/study/disclosure/test_message_scan.py

.PHONY: demo install frameworks test check lint bench

demo: | $(UV)
	@$(SYNC) --quiet --no-default-groups
	@$(COMPILE)
	@$(BIN)/biobank-agent demo --yes

install: | $(UV)
	$(SYNC) --all-extras
	$(COMPILE)

# What Auto-FL's tests train with. They stay out of the lock, which could name only PyTorch's 3 GB build for CUDA.
frameworks: install
	$(PYTHON) -m pip --python $(BIN)/python install --quiet torch==2.13.0 tensorboard
	$(UV) pip install --quiet --python $(BIN)/python --no-deps xgboost==3.2.0

test: install
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup

check: install
	$(BIN)/ruff check
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not slow" $(QUICK)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: | $(UV)
	$(SYNC) --all-extras --group bench
	$(COMPILE)
	$(BIN)/python benchmarks/run_all.py

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
