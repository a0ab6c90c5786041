# One learnd with Prometheus and Grafana. See docs/monitoring.md.
name: learnd

services:
  learnd:
    build: ../..
    image: learnd
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Time to drain and to snapshot the live heads.
    stop_grace_period: 60s
    environment:
      # The metrics port is not published, so only these services reach it.
      LEARND_PUBLIC_METRICS: "true"
    ports: ["127.0.0.1:7070:7070"]
    volumes: ["learnd:/var/lib/learnd"]

  prometheus:
    image: prom/prometheus:v2.53.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:11.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the Grafana user admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/datasource.yaml:/etc/grafana/provisioning/datasources/learnd.yaml:ro
      - ../grafana/provider.yaml:/etc/grafana/provisioning/dashboards/learnd.yaml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/learnd.json:ro
      - grafana:/var/lib/grafana

volumes:
  learnd:
  prometheus:
  grafana:
