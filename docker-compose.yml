# cp .env.example .env, fill it in, then: docker compose up -d
x-depot: &depot
  image: blastdepot
  env_file: .env
  environment:
    DATABASE_URL: postgres://blastdepot:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/blastdepot
    CELERY_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  volumes:
    - home:/var/lib/blastdepot
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-healthcheck: &healthcheck
  interval: 30s
  timeout: 20s
  start_period: 60s

services:
  migrate:
    <<: *depot
    build: .
    command: [blastdepot, migrate, --no-input]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *depot
    command: [blastdepot, serve, --only, web, --bind, "0.0.0.0:8000"]
    ports:
      - "${WEB_ADDRESS:-127.0.0.1:8000}:8000"
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]

  # To scale out: docker compose up -d --scale workers=3
  workers:
    <<: *depot
    command: [blastdepot, serve, --only, workers]
    healthcheck:
      <<: *healthcheck
      test: [CMD, blastdepot, alive, transfer, compute, quick]

  # Run exactly one instance.
  beat:
    <<: *depot
    command: [blastdepot, serve, --only, beat]
    healthcheck:
      <<: *healthcheck
      test: [CMD, blastdepot, alive, beat]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: blastdepot
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    command: [postgres, -c, max_connections=300]
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, blastdepot]
      interval: 5s
      retries: 12

  # No persistence: lost messages are dispatched again from PostgreSQL.
  redis:
    image: redis:7
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      retries: 12

  # To run without NCBI or Azure: docker compose --profile demo up -d
  mirror:
    profiles: [demo]
    image: blastdepot
    command: [blastdepot, demo, --mirror-only, --bind, "0.0.0.0:8080"]
    init: true
    depends_on:
      migrate: {condition: service_completed_successfully}

  azurite:
    profiles: [demo]
    image: mcr.microsoft.com/azure-storage/azurite:3.35.0
    command: [azurite-blob, --blobHost, 0.0.0.0, --location, /data, --disableTelemetry, --skipApiVersionCheck]
    environment:
      AZURITE_ACCOUNTS: demo:${AZURITE_KEY:-}
    volumes:
      - azurite:/data

volumes:
  home:
  postgres:
  azurite:
