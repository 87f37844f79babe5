PYTHON ?= python3
BIN := .venv/bin
CONDA := $(shell command -v micromamba || command -v conda)
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup
DATA ?= data
# uv does not read pip's settings, so a mirror or a folder of wheels is passed on.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt \
  $(if $(PIP_INDEX_URL),--default-index "$$PIP_INDEX_URL") $(addprefix --find-links ,$(PIP_FIND_LINKS))

.PHONY: setup packages lock demo check test test-cloud faults lint bench

setup: .venv/installed

.venv/bin/uv:
	@echo "Installing into .venv. The first time, this takes a minute or more."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv

# What a run needs. Python compiles each module as it is first imported, which spares the many that never are.
.venv/runs: pyproject.toml constraints.txt | .venv/bin/uv
	$(MAKE) --no-print-directory --jobs 2 packages .venv/tagger
	touch $@

packages:
	$(INSTALL) --editable .

# The tagger is optional: without it, a report says how to add the systems that need it.
ifdef CONDA
.venv/tagger:
	$(CONDA) create --quiet --yes --no-deps --prefix $(CURDIR)/$@.env --channel conda-forge spacy-model-en_core_web_sm
	find $@.env -name 'en_core_web_sm*' -type d -prune -exec cp -R {} .venv/lib/python3*/site-packages \;
	rm -r $@.env && touch $@
else
.venv/tagger: packages
	-$(BIN)/python -m spacy download en_core_web_sm
endif

# Also every extra, and the tools of development.
.venv/installed: .venv/runs
	$(INSTALL) --compile-bytecode --editable '.[dev]'
	touch $@

# Versions stay as they are unless pyproject.toml rules them out. torch chooses its own CUDA libraries.
lock: | .venv/bin/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --no-annotate --custom-compile-command 'make lock' \
	  --python-version 3.11 --python-platform x86_64-manylinux_2_28 --output-file constraints.txt
	sed -E -i.old '/^(cuda-|nvidia-|triton=)/d' constraints.txt && rm constraints.txt.old

demo: .venv/runs
	PYTHONDONTWRITEBYTECODE= $(BIN)/storycloze run

check: lint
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
	$(BIN)/python -m benchmarks.start_up --out build/start_up.json
	for name in text training planning full_size scoring audit; do $(BIN)/python -m benchmarks.$$name --data $(DATA) --out build/$$name.json || exit; done

include docker/images.mk
