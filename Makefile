# The first interpreter that is new enough. Choose another with `make PYTHON=/path/to/python`.
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$name && break; done)
PORT ?= 8000
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint redis chromium

# Simulate a shop, train on it and serve it.
demo: .venv/.train redis
	$(BIN)/bitrec demo --port $(PORT)

test: lint redis chromium
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

redis: | $(BIN)/pip
	@sh .ci/get-redis

chromium: .venv/.dev
	@sh .ci/get-chromium

$(BIN)/pip:
	$(or $(PYTHON),$(error BITRec needs Python 3.11 or newer; none is on PATH)) -m venv .venv

.venv/.train: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e ".[train]"
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e ".[train,dev]"
	@touch $@ .venv/.train
