# n8n with kovan as its runner. In this folder:
#   echo "N8N_RUNNERS_AUTH_TOKEN=$(openssl rand -hex 32)" > .env
#   docker compose up --detach
name: n8n-with-kovan

x-shared: &shared
  N8N_RUNNERS_AUTH_TOKEN: ${N8N_RUNNERS_AUTH_TOKEN:?put a long random secret in .env}
  GENERIC_TIMEZONE: ${GENERIC_TIMEZONE:-America/New_York}

services:
  n8n:
    image: n8nio/n8n:2.41.1
    restart: unless-stopped
    ports:
      - 127.0.0.1:5678:5678
    environment:
      <<: *shared
      N8N_RUNNERS_MODE: external
      N8N_RUNNERS_BROKER_LISTEN_ADDRESS: 0.0.0.0
    volumes:
      - n8n:/home/node/.n8n
    networks: [default, runners]
    # So the runner stops last, and n8n can finish its executions.
    depends_on: [runner]
    stop_grace_period: 40s

  runner:
    image: kovan
    build: ../..
    pull_policy: never
    restart: unless-stopped
    environment:
      <<: *shared
      N8N_RUNNERS_TASK_BROKER_URI: http://n8n:5679
    networks: [runners]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 2g
    pids_limit: 2048
    stop_grace_period: 65s

networks:
  # The runner reaches n8n and nothing else.
  runners:
    internal: true

volumes:
  n8n:
