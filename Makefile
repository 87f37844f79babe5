PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup
DATA ?= data
INSTALL := $(BIN)/python scripts/install.py

.PHONY: setup install lock demo check test-quick test test-cloud faults lint bench always

setup: .venv/installed

# What a run needs, and the extras that EXTRAS names. docs/install.md has the other variables.
install: | .venv/bin/uv
	@$(INSTALL) --extras '$(EXTRAS)'
	@touch .venv/runs

# Checked every time. The file changes only when the environment is replaced, and then all is installed again.
.venv/pyvenv.cfg: always
	@$(PYTHON) scripts/make_venv.py --make '$(strip make $(MAKECMDGOALS) $(if $(EXTRAS),EXTRAS=$(EXTRAS)))' \
	  $(if $(findstring command line,$(origin PYTHON)),--this-python)

.venv/bin/uv: .venv/pyvenv.cfg
	@echo "Installing pip and uv: about 20 MB to download." >&2
	@$(BIN)/python -m ensurepip --default-pip >/dev/null
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	@touch $@

# Python compiles each module as it is first imported, which spares the many that never are.
.venv/runs: pyproject.toml constraints.txt .venv/pyvenv.cfg | .venv/bin/uv
	@$(INSTALL)
	@touch $@

# Also every extra, and the tools of development.
.venv/installed: pyproject.toml constraints.txt .venv/pyvenv.cfg | .venv/bin/uv
	@$(INSTALL) --extras dev --compile-bytecode
	@touch .venv/runs $@

# One file for every Python from the oldest supported one on. Versions stay as they are unless pyproject.toml rules
# them out. torch chooses its own CUDA libraries.
lock: | .venv/bin/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --no-annotate --custom-compile-command 'make lock' \
	  --universal --python-version 3.11 --output-file constraints.txt
	sed -E -i.old '/^(cuda-|nvidia-|triton=)/d' constraints.txt && rm constraints.txt.old

demo: .venv/runs
	PYTHONDONTWRITEBYTECODE= $(BIN)/storycloze run

check: lint test-quick

test-quick: setup
	$(PYTEST) --ignore tests/cloud --ignore tests/docker -m 'not slow'

test: setup
	$(PYTEST) --ignore tests/cloud --ignore tests/docker

test-cloud: setup
	$(PYTEST) tests/cloud

faults: setup
	$(BIN)/python -m tests.faults.suite

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: setup
	for name in start_up text pairs training planning full_size scoring audit; do $(BIN)/python -m benchmarks.$$name --data $(DATA) --out build/$$name.json || exit; done

include docker/images.mk
