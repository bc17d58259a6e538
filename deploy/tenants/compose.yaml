# One runner for two n8n instances, with the limits of config/kovan.toml. In this folder:
#   mkdir -m 700 secrets
#   for name in acme globex; do printf %s "$(openssl rand -hex 32)" > secrets/$name; done
#   chmod 644 secrets/*
#   docker compose up --detach
# After a change to the limits: docker compose kill --signal HUP runner
name: kovan-tenants

x-n8n: &n8n
  image: n8nio/n8n:2.41.1
  restart: unless-stopped
  environment:
    N8N_RUNNERS_MODE: external
    N8N_RUNNERS_BROKER_LISTEN_ADDRESS: 0.0.0.0
    N8N_RUNNERS_AUTH_TOKEN_FILE: /run/secrets/runners
  # So the runner stops last, and n8n can finish its executions.
  depends_on: [runner]
  stop_grace_period: 40s

services:
  # Each n8n has a network of its own, so that one tenant's HTTP requests cannot reach the other.
  n8n-acme:
    <<: *n8n
    ports: ["127.0.0.1:5601:5678"]
    secrets: [{ source: acme, target: runners }]
    volumes: ["acme:/home/node/.n8n"]
    networks: [acme]

  n8n-globex:
    <<: *n8n
    ports: ["127.0.0.1:5602:5678"]
    secrets: [{ source: globex, target: runners }]
    volumes: ["globex:/home/node/.n8n"]
    networks: [globex]

  runner:
    image: kovan:pandas
    build:
      context: ../..
      args: { EXTRAS: pandas }
    pull_policy: never
    restart: unless-stopped
    environment:
      KOVAN_CONFIG: /etc/kovan/kovan.toml
      # The health port has no TLS, and tenants' workflows have no need to reach it.
      # For Prometheus, remove this and set KOVAN_PAGE_TOKEN, without which /metrics answers 401.
      KOVAN_HEALTH_HOST: 127.0.0.1
    # The folder, because a mounted file would go stale when an editor replaces it.
    volumes: ["./config:/etc/kovan:ro"]
    secrets: [acme, globex]
    networks: [acme, globex]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Scratch folders are in /dev/shm. It has room for `scratch_mib` in every slot, so no tenant fills it for the other.
    shm_size: 1g
    mem_limit: 4g
    pids_limit: 4096
    stop_grace_period: 65s

secrets:
  acme: { file: secrets/acme }
  globex: { file: secrets/globex }

networks:
  acme:
  globex:

volumes:
  acme:
  globex:
