# cogpath serve, with PostgreSQL behind Prefect.
#
#     (umask 077; echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > deploy/.env)
#     docker compose -f deploy/compose.yaml up -d
#     docker compose -f deploy/compose.yaml exec cogpath cat /data/prefect/cogpath.env   # the UI's password

name: cogpath

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: prefect
      POSTGRES_DB: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put one in deploy/.env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "prefect"]
      interval: 5s
      retries: 12
    restart: unless-stopped

  cogpath:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    init: true
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres/prefect
    ports:
      - 127.0.0.1:4200:4200
    volumes:
      - data:/data
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 60s
    restart: unless-stopped

volumes:
  data:
  postgres:
