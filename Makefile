PYTHON ?= python3
BIN := .venv/bin
FLOORS ?= build/floors

.PHONY: demo test lint floors install

demo: install
	$(BIN)/mmkg demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests, with every dependency at the lowest version that setup.cfg allows.
floors:
	$(PYTHON) -m venv $(FLOORS)
	sed -n 's/^    \([A-Za-z0-9_-]*\)>=/\1==/p' setup.cfg > $(FLOORS)/floors.txt
	$(FLOORS)/bin/pip install --constraint $(FLOORS)/floors.txt --editable '.[demo,qlora,rdf,dev]'
	$(FLOORS)/bin/pytest

install: .venv/installed

.venv/installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --prefer-binary --editable '.[demo,qlora,rdf,dev]'
	touch $@
