# Queue mode on one machine, serving examples/serve. In this folder:
#   mkdir -m 700 secrets
#   for name in postgres redis api key; do printf %s "$(openssl rand -hex 32)" > secrets/$name; done
#   chmod 644 secrets/*
#   docker compose up --detach
# Compose does not scale by itself. For more workers: docker compose up --detach --scale worker=4
name: kovan-queue

x-kovan: &kovan
  image: kovan:all
  build:
    context: ../..
    args: { EXTRAS: all }
  pull_policy: never
  restart: unless-stopped
  environment:
    EXECUTIONS_MODE: queue
    DB_TYPE: postgresdb
    DB_POSTGRESDB_HOST: postgres
    DB_POSTGRESDB_DATABASE: kovan
    DB_POSTGRESDB_USER: kovan
    DB_POSTGRESDB_PASSWORD_FILE: /run/secrets/postgres
    QUEUE_BULL_REDIS_HOST: redis
    QUEUE_BULL_REDIS_PASSWORD_FILE: /run/secrets/redis
    KOVAN_API_TOKEN_FILE: /run/secrets/api
    KOVAN_ENCRYPTION_KEY_FILE: /run/secrets/key
    WEBHOOK_URL: ${WEBHOOK_URL:-http://localhost:5678/}
    GENERIC_TIMEZONE: ${GENERIC_TIMEZONE:-America/New_York}
  secrets: [postgres, redis, api, key]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The default limits of tenants and tasks are parts of this one.
  mem_limit: 2g
  pids_limit: 4096
  stop_grace_period: 40s

services:
  server:
    <<: *kovan
    command: [serve, /workflows]
    ports: ["127.0.0.1:5678:5678"]
    volumes: ["${KOVAN_WORKFLOWS:-../../examples/serve}:/workflows:ro"]

  worker:
    <<: *kovan
    command: [worker]
    deploy: { replicas: 2 }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: kovan
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres
    secrets: [postgres]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # By TCP, because the server that runs while the image sets up listens on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=kovan]
      interval: 2s
      retries: 30

  # It saves nothing: kovan rebuilds the queue from PostgreSQL.
  redis:
    image: redis:7.4
    restart: unless-stopped
    user: redis
    command: [sh, -c, 'exec redis-server --save "" --requirepass "$$(cat /run/secrets/redis)"']
    secrets: [redis]

secrets:
  postgres: { file: secrets/postgres }
  redis: { file: secrets/redis }
  api: { file: secrets/api }
  key: { file: secrets/key }

volumes:
  postgres:
