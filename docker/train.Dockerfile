# The training image: `make train-image`. PyPI's torch brings CUDA and cuDNN, and the host's driver is passed in.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

ENV PATH=/opt/venv/bin:$PATH \
    PYTHONPATH=/opt/storycloze \
    PYTHONSAFEPATH=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

# Triton compiles a small C program on first use, even when nothing is compiled by torch.
RUN apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends gcc libc6-dev >/dev/null \
 && rm -r /var/lib/apt/lists/*

# Where torch comes from, for a driver that is too old for PyPI's build. docs/gpu.md lists the choices.
ARG TORCH_INDEX
COPY constraints.txt pyproject.toml /opt/storycloze/
COPY common/extras.py /opt/storycloze/common/
RUN python3 -m venv /opt/venv \
 && python /opt/storycloze/common/extras.py train-image > /opt/requirements.txt \
 && pip install --quiet --no-cache-dir --constraint /opt/storycloze/constraints.txt uv \
 && uv pip install --quiet --no-cache --compile-bytecode --python /opt/venv \
    --constraint /opt/storycloze/constraints.txt --requirement /opt/requirements.txt \
    ${TORCH_INDEX:+--index "$TORCH_INDEX" --index-strategy unsafe-best-match}

# The code comes last, so that an edit installs nothing again.
COPY common /opt/storycloze/common
COPY model /opt/storycloze/model

# The launcher replaces this with the id of the user who owns the store.
USER 10001:10001
ENV HOME=/tmp USER=storycloze
WORKDIR /tmp
