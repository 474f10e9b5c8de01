# Without a GPU: docker compose -f docker-compose.cpu.yml up
# Both ports are published on loopback only: neither service asks for a password.
services:
  densecount:
    build: {context: ., target: cpu}
    pull_policy: build
    ports: ["127.0.0.1:8000:8000"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

volumes:
  prometheus: {}
