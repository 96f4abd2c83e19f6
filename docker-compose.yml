# The ready-made app with two beats, a worker, an archive, the dashboard and Flower. See docs/operating/docker.md.

x-environment: &environment
  ROUTINES_URL: redis://redis:6379/0
  ROUTINES_ARCHIVE_URL: postgresql+psycopg://postgres@postgres:5432/postgres
  ROUTINES_DATA_DIR: /data
  ROUTINES_ALLOW_HOSTS: ${ROUTINES_ALLOW_HOSTS:-}

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-app: &app
  <<: *confined
  build: .
  init: true
  environment: *environment
  depends_on:
    redis: {condition: service_healthy}

x-probe: &probe
  interval: 30s
  timeout: 20s
  start_period: 30s

x-beat: &beat
  <<: *app
  command: [celery, -A, routines_workers.app, beat, --loglevel, INFO]
  environment:
    <<: *environment
    ROUTINES_FLOWS: /etc/routines/flows.toml
    ROUTINES_LIVENESS_FILE: /tmp/alive
  volumes:
    - type: bind
      source: ${ROUTINES_FLOWS:-./examples/flows.toml}
      target: /etc/routines/flows.toml
      read_only: true
  healthcheck:
    <<: *probe
    test: [CMD, python, -m, routines.probe]

services:
  redis:
    <<: *confined
    image: redis:7.4-alpine
    user: redis
    command: [redis-server, --port, "6379", --dir, /data, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s

  postgres:
    <<: *confined
    image: postgres:17-alpine
    user: postgres
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432"]
      interval: 5s

  beat-1: *beat
  beat-2: *beat

  worker:
    <<: *app
    command: [celery, -A, routines_workers.app, worker, --loglevel, INFO, --concurrency, "4"]
    environment:
      <<: *environment
      ROUTINES_LIVENESS_FILE: /tmp/alive
    volumes: ["data:/data"]
    stop_grace_period: 2m
    healthcheck:
      <<: *probe
      test: [CMD, python, -m, routines.probe]

  web:
    <<: *app
    command: [routines, web, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *environment
      ROUTINES_WEB_TOKEN: ${ROUTINES_WEB_TOKEN:?set it to a long random string, as docs/operating/docker.md shows}
      ROUTINES_WEB_READ_TOKEN: ${ROUTINES_WEB_READ_TOKEN:-}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/livez')"]

  flower:
    <<: *app
    command: [celery, -A, routines_workers.app, flower, --address=0.0.0.0, --port=5555]
    environment:
      <<: *environment
      FLOWER_BASIC_AUTH: admin:${ROUTINES_WEB_TOKEN}
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:5555/healthcheck')"]

volumes:
  redis:
  postgres:
  data:
