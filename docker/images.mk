# The targets that need a Docker engine. The Makefile includes this file.

# The worker image must have the Python version of the machine that submits the jobs.
PYTHON_VERSION ?= $(shell $(BIN)/python -c 'import sys; print(*sys.version_info[:2], sep=".")')
BEAM_VERSION := $(shell sed -n 's/^apache-beam==\([^ ;]*\).*/\1/p' constraints.txt)
# Any Debian-based image with Python, its headers and `venv`.
BASE ?= python:$(PYTHON_VERSION)-slim-bookworm
# The image from which the worker image takes Beam's boot program.
BEAM_SDK ?= apache/beam_python$(PYTHON_VERSION)_sdk:$(BEAM_VERSION)
BUILD = docker build --platform linux/amd64 --build-arg BASE=$(BASE)

.PHONY: train-image worker-image spacy-models test-images test-docker

train-image: .venv/runs
	$(BUILD) --file docker/train.Dockerfile --tag storycloze-train --build-arg TORCH_INDEX=$(TORCH_INDEX) .

worker-image: spacy-models
	$(BUILD) --file docker/worker.Dockerfile --tag storycloze-worker --build-arg BEAM_SDK=$(BEAM_SDK) .

spacy-models: .venv/runs
	rm -rf build/spacy-models && mkdir -p build/spacy-models
	find .venv/lib/python3*/site-packages -maxdepth 1 -name 'en_core_web_*' -exec cp -R {} build/spacy-models \;
	touch build/spacy-models/.keep

# The tests need no registry: they build their base, and the services' images, from packages.
test-images: BASE = storycloze-test-base
test-images: BEAM_SDK = storycloze-test-beam-sdk
test-images: setup
	tests/docker/stand-ins/build $(BASE)
	$(MAKE) --no-print-directory --jobs 2 train-image worker-image BASE=$(BASE) BEAM_SDK=$(BEAM_SDK)

test-docker: test-images
	PATH="$(CURDIR)/build/docker-tools/bin:$$PATH" $(PYTEST) tests/docker
