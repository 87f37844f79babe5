# A cluster on one machine: an S3 server, a Dask scheduler with two workers, and the Prefect server on PostgreSQL.
# The containers share a private network and no disk. Ports are published on loopback only. See docs/cluster.md.
name: storycloze-cluster

include:
  - ../prefect/compose.yaml

x-credentials: &credentials
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?set AWS_ACCESS_KEY_ID}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?set AWS_SECRET_ACCESS_KEY}

services:
  store:
    image: ${STORE_IMAGE:-chrislusf/seaweedfs:4.18}
    restart: unless-stopped
    entrypoint: [weed, server]
    # Only the S3 port asks for credentials, so the server's other ports stay within its container.
    command:
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
    environment: *credentials
    volumes:
      - store:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 60
    ports:
      - 127.0.0.1:${STORE_PORT:-8333}:8333

  scheduler:
    image: ${WORKER_IMAGE:-storycloze-worker}
    pull_policy: never
    restart: unless-stopped
    init: true
    command: [dask, scheduler, --no-dashboard]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8786))"]
      interval: 5s
      retries: 60
    ports:
      - 127.0.0.1:${SCHEDULER_PORT:-8786}:8786

  worker:
    image: ${WORKER_IMAGE:-storycloze-worker}
    pull_policy: never
    restart: unless-stopped
    init: true
    # A work item holds Python's global lock, so more threads would add nothing. Add workers instead.
    command: [dask, worker, "tcp://scheduler:8786", --nthreads=1, --no-dashboard]
    deploy:
      replicas: 2
    depends_on:
      scheduler:
        condition: service_healthy
      store:
        condition: service_healthy
    environment:
      <<: *credentials
      AWS_ENDPOINT_URL: http://store:8333
      AWS_EC2_METADATA_DISABLED: "true"

volumes:
  store:
