# Postgres, two workers and two API copies. See docs/deployment.md.
name: ledgerfold

x-ledgerfold: &ledgerfold
  build: .
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-running: &running
  <<: *ledgerfold
  restart: unless-stopped
  depends_on:
    migrate: { condition: service_completed_successfully }
  volumes:
    - type: bind
      source: ${PROJECT:?Name the folder that holds ledgerfold.toml}
      target: /project
      read_only: true
      bind: { create_host_path: false }

x-owner: &owner
  DATABASE_URL: postgresql://ledgerfold_owner@postgres/ledgerfold
  PGPASSWORD: ${OWNER_PASSWORD:?Choose a password for the workers}

x-api: &api
  <<: *running
  command: [api]
  environment:
    DATABASE_URL: postgresql://ledgerfold_api@postgres/ledgerfold
    PGPASSWORD: ${API_PASSWORD:?Choose a password for the API}

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    shm_size: 512mb
    stop_grace_period: 2m
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the superuser}
      OWNER_PASSWORD: ${OWNER_PASSWORD:?Choose a password for the workers}
      API_PASSWORD: ${API_PASSWORD:?Choose a password for the API}
    configs:
      - { source: roles, target: /docker-entrypoint-initdb.d/roles.sql }
    volumes:
      - data:/var/lib/postgresql # from version 18 on, the image keeps its cluster in 18/docker under this
    healthcheck:
      # Over TCP, because the server that runs roles.sql listens on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 5s
      start_period: 10m # recovery from a crash may take long

  migrate:
    <<: *ledgerfold
    command: [migrate, --api-role, ledgerfold_api]
    environment: *owner
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck: { disable: true }

  worker:
    <<: *running
    command: [worker]
    environment: *owner
    deploy: { replicas: 2 }
    healthcheck:
      test: [CMD, ledgerfold, status, --json]
      interval: 1m
      timeout: 30s

  api-1:
    <<: *api
    ports: ["127.0.0.1:4000:4000"]

  api-2:
    <<: *api
    ports: ["127.0.0.1:4001:4000"]

configs:
  roles:
    # Run once, when the volume is empty.
    content: |
      \getenv owner_password OWNER_PASSWORD
      \getenv api_password API_PASSWORD
      create role ledgerfold_owner login password :'owner_password';
      create role ledgerfold_api login password :'api_password';
      create database ledgerfold owner ledgerfold_owner;

volumes:
  data:
