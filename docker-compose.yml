# Scorer replicas behind one port, and Prometheus. docs/guides/deployment.md describes it.
name: trackscore

services:
  scorer:
    build: .
    command: [serve, --config, /etc/trackscore/scorer.toml]
    environment:
      # Without one, the first replica to start makes a token, and keeps it in the volume for all.
      TRACKSCORE_TOKEN: ${TRACKSCORE_TOKEN:-}
      # For judge and caption rows: an OpenAI-compatible server, as the containers reach it.
      TRACKSCORE_SERVER_JUDGE_ENDPOINT: ${JUDGE_ENDPOINT:-}
      TRACKSCORE_SERVER_JUDGE_MODEL: ${JUDGE_MODEL:-}
      TRACKSCORE_JUDGE_KEY: ${TRACKSCORE_JUDGE_KEY:-}
    # So that a judge on the machine itself has a name.
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes:
      - ./deploy/scorer.toml:/etc/trackscore/scorer.toml:ro
      - ./deploy/plugins:/etc/trackscore/plugins:ro
      - token:/var/lib/trackscore
    deploy:
      replicas: 2
    # Reaps the helper processes that a killed worker leaves behind.
    init: true
    read_only: true
    # Workers keep their metrics here.
    tmpfs: [/tmp]
    cap_drop: [ALL]
    # Longer than the server's grace_seconds, so that a drain is never cut short.
    stop_grace_period: 30s
    restart: unless-stopped

  haproxy:
    image: haproxy:2.6-alpine
    ports:
      - 127.0.0.1:${SCORER_PORT:-50051}:50051
    volumes:
      - ./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    depends_on:
      scorer:
        condition: service_healthy
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.42.0
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090}:9090
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus
    restart: unless-stopped

volumes:
  metrics:
  token:
