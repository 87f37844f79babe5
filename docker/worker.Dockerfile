# The image of Dataflow and Dask workers: `make worker-image`. Its Python and Beam versions must be the launcher's.
ARG BASE=python:3.11-slim-bookworm
ARG BEAM_SDK=apache/beam_python3.11_sdk:2.78.0
FROM ${BEAM_SDK} AS sdk
FROM ${BASE}

# Without the last of these, Beam's boot program would make an environment of its own, which lacks these packages.
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONPATH=/opt/storycloze:/opt/spacy-models \
    RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1

COPY constraints.txt pyproject.toml /opt/storycloze/
COPY common/extras.py /opt/storycloze/common/
RUN python3 -m venv /opt/venv \
 && python /opt/storycloze/common/extras.py worker-image > /opt/requirements.txt \
 && pip install --quiet --no-cache-dir --constraint /opt/storycloze/constraints.txt uv \
 && uv pip install --quiet --no-cache --compile-bytecode --python /opt/venv \
    --constraint /opt/storycloze/constraints.txt --requirement /opt/requirements.txt

# The launcher's own spaCy models, which are not on PyPI. `make worker-image` puts them there.
COPY build/spacy-models /opt/spacy-models

COPY --from=sdk /opt/apache/beam /opt/apache/beam
COPY docker/worker-entrypoint /usr/local/bin/
# The code comes last, so that an edit installs nothing again.
COPY common /opt/storycloze/common
COPY pipelines /opt/storycloze/pipelines

ENTRYPOINT ["worker-entrypoint"]
