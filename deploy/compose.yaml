# One replica on PostgreSQL. docs/deployment.md says how to start it.
name: mcpkeep

services:
  mcpkeep:
    build: ..
    # Reaps what local servers leave behind.
    init: true
    restart: unless-stopped
    stop_grace_period: 60s
    ports:
      - "127.0.0.1:7420:7420"
    environment:
      # The database has no certificate, and only these two containers are on its network.
      MCPKEEP_DATABASE_URL: postgres://mcpkeep@postgres/mcpkeep?sslmode=disable
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
      MCPKEEP_MASTER_KEY: ${MCPKEEP_MASTER_KEY:?set it in deploy/.env}
      MCPKEEP_PUBLIC_URL: ${MCPKEEP_PUBLIC_URL:-http://localhost:7420}
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mcpkeep
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that initialises the volume listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mcpkeep]
      interval: 2s
      retries: 30

volumes:
  postgres:
