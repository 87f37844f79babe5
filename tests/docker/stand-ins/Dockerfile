ARG BASE

# Only Dataflow runs the boot program, so this one just shows its arguments.
FROM ${BASE} AS beam-sdk
RUN mkdir -p /opt/apache/beam \
 && printf '#!/bin/sh\necho boot "$@"\n' > /opt/apache/beam/boot \
 && chmod +x /opt/apache/beam/boot

# Stands in for the images of PostgreSQL, Prefect and SeaweedFS.
FROM ${BASE} AS services
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql wget >/dev/null \
 && rm -r /var/lib/apt/lists/*
ENV PATH=/opt/venv/bin:$PATH
COPY constraints.txt /opt/
RUN python3 -m venv /opt/venv \
 && pip install --quiet --no-cache-dir --constraint /opt/constraints.txt uv \
 && uv pip install --quiet --no-cache --compile-bytecode --python /opt/venv --constraint /opt/constraints.txt prefect
COPY weed start-postgres /usr/bin/
CMD ["start-postgres"]
