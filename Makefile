PYTHON ?= python3
BIN := .venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python

.PHONY: build demo test lint format wheel smoke

.venv/ready:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"
	touch $@

# An environment gets each of the dependency groups when a target first needs it.
.venv/group-%: pyproject.toml .venv/ready
	$(BIN)/pip install --quiet --group $*
	touch $@

# Without a group, maturin would install all of dev.
build: .venv/group-build
	$(BIN)/maturin develop --release --quiet --group build

demo: build .venv/group-demo
	$(BIN)/python examples/demo.py

test: build lint
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml rboost._core
	cargo test --package rboost-core
	$(BIN)/pytest -q

lint: .venv/group-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings

format: .venv/group-dev
	cargo fmt
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

wheel: .venv/group-build
	rm -rf dist
	$(BIN)/maturin build --release --out dist

smoke: wheel
	$(BIN)/python .ci/smoke.py dist/*.whl
