# A Prefect server on PostgreSQL, at http://127.0.0.1:4200. Put both secrets in a file .env beside this one.
name: storycloze

services:
  database:
    image: ${POSTGRES_IMAGE:-postgres:17.6}
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_DB: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD, to letters and digits}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 20

  server:
    image: ${PREFECT_IMAGE:-prefecthq/prefect:3.9.8-python3.11}
    restart: unless-stopped
    command: [prefect, server, start, --host, 0.0.0.0]
    depends_on:
      database:
        condition: service_healthy
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@database/prefect
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_LOGIN:?set PREFECT_LOGIN, as user:password}
      PREFECT_SERVER_UI_API_URL: /api
      # With these, `prefect deployment run --watch` prints a run's log and its summary.
      PREFECT_SERVER_LOGS_STREAM_OUT_ENABLED: "true"
      PREFECT_SERVER_LOGS_STREAM_PUBLISHING_ENABLED: "true"
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      DO_NOT_TRACK: "1"
    # So that `up --wait` returns only once the database has been migrated.
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 60
    ports:
      - 127.0.0.1:${PREFECT_PORT:-4200}:4200

volumes:
  database:
