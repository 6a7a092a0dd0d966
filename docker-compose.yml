# cp deploy/.env.example .env, fill it in, then: docker compose up -d --build

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: { max-size: 2m, max-file: "2", mode: non-blocking }

services:
  # Do not add "pid: host". The program would take itself to see every process, while Docker still hides their files.
  keeper:
    <<: *confined
    build: { context: ., dockerfile: deploy/Dockerfile }
    init: true
    user: "${HERMES_UID:?set it in .env to the user id that owns the data root}:${HERMES_GID:?set it in .env to the group id of the data root}"
    env_file: .env
    environment:
      HERMES_HOME: /opt/data
      # Hermes records paths as it sees them, so the root's path on the host must be known here.
      KEEPER_ROOT_ALIASES: "${HERMES_ROOT:?set it in .env to the absolute path of the data root},${KEEPER_ROOT_ALIASES:-}"
      # A container's own name changes whenever it is made again.
      KEEPER_HOST: "${KEEPER_HOST:-hermes}"
      # KEEPER_REDIS_URL or KEEPER_REDIS_URL_FILE in .env takes its place.
      KEEPER_DEFAULT_REDIS_URL: redis://redis:6379
      KEEPER_HTTP_PORT: "${KEEPER_HTTP_PORT:-9464}"
    volumes:
      - type: bind
        source: "${HERMES_ROOT:?set it in .env to the absolute path of the data root}"
        target: /opt/data
      # Each folder of repositories, at its path on the host, or their worktrees cannot be seen:
      # - /home/hermes/projects:/home/hermes/projects
      # Hermes's managed config, if this host has one:
      # - /etc/hermes:/etc/hermes:ro
    tmpfs: ["/tmp:size=64m,mode=1777"]
    networks: [default, queue]
    # Started, not healthy: alerts and cleanup work without Redis.
    depends_on: [redis]
    stop_grace_period: 30s
    healthcheck:
      test:
        - CMD
        - node
        - -e
        - "fetch('http://127.0.0.1:' + process.env.KEEPER_HTTP_PORT + '/healthz').then((r) => process.exit(r.ok ? 0 : 1))"
      interval: 60s
      timeout: 20s
      start_period: 30s

  # It holds only jobs in flight. A Redis that saves to a full disk refuses them, and one that evicts loses them.
  redis:
    <<: *confined
    image: redis:7.4-alpine
    user: redis
    command: [redis-server, --save, "", --appendonly, "no", --maxmemory, 64mb, --maxmemory-policy, noeviction]
    tmpfs: ["/data:size=1m,mode=1777"]
    networks: [queue]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 60s

networks:
  queue:
    internal: true
