PYTHON ?= python3
BIN := .venv/bin
FLOORS ?= build/floors
WORKERS ?= 2
# A thread for each worker; the tests about threads set their own number. Each worker takes a run of
# neighbouring tests, so that a module's fixtures are seldom built twice.
PYTEST = OMP_NUM_THREADS=1 $(1)/pytest --numprocesses $(WORKERS) --dist worksteal

.PHONY: demo test lint docs floors install gpu

demo: install
	$(BIN)/mmkg demo

test: install
	$(call PYTEST,$(BIN))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual and the API reference, in build/site.
docs: install
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# The tests, with every dependency at the lowest version that setup.cfg allows.
floors:
	$(PYTHON) -m venv $(FLOORS)
	sed -n 's/^    \([A-Za-z0-9_-]*\)>=/\1==/p' setup.cfg > $(FLOORS)/floors.txt
	$(FLOORS)/bin/pip install --constraint $(FLOORS)/floors.txt --editable '.[demo,qlora,rdf,tensorboard,dev]'
	$(call PYTEST,$(FLOORS)/bin)

# On a machine with a CUDA GPU, and FB15k-237 in $$MMKG_DATA: the tests and the benchmarks.
gpu: install
	$(BIN)/python -c 'import torch; torch.zeros(1, device="cuda")'
	$(BIN)/pip install --prefer-binary --editable '.[bench]'
	$(call PYTEST,$(BIN))
	$(BIN)/python benchmarks/gpu.py

install: .venv/installed

.venv/installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --prefer-binary --editable '.[demo,qlora,rdf,tensorboard,dev]'
	touch $@
