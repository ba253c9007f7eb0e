# One machine: the service, which also archives, and its Redis. With your log in ./logs:
#
#   for name in BITREC_API_KEY BITREC_ADMIN_KEY REDIS_PASSWORD; do
#     echo "$name=$(openssl rand -hex 24)"; done > .env
#   docker compose run --rm job train /logs/events.csv
#   docker compose run --rm job import /logs/events.csv
#   docker compose up -d
#   docker compose run --rm job retrain .bitrec/archive    # daily, from cron

x-bitrec: &bitrec
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis: { condition: service_healthy }

x-redis: &redis-url
  BITREC_REDIS: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379

services:
  bitrec:
    <<: *bitrec
    build: { context: ., target: cpu }
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      <<: *redis-url
      BITREC_API_KEY: ${BITREC_API_KEY:?set it in .env}
      BITREC_ADMIN_KEY: ${BITREC_ADMIN_KEY:?set it in .env}
    # Keys travel in clear, so put a TLS proxy in front before opening this to other machines.
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  job:
    <<: *bitrec
    build: { context: ., target: train }
    profiles: [jobs]
    environment: *redis-url
    volumes: ["data:/data", "./logs:/logs:ro"]

  redis:
    image: redis:7.2
    restart: unless-stopped
    # With `always`, an event is on disk before it is acknowledged.
    command: >-
      redis-server --appendonly yes --appendfsync always
      --requirepass "${REDIS_PASSWORD:?set it in .env}"
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      start_period: 5m
    volumes: ["redis:/data"]

volumes:
  data:
  redis:
