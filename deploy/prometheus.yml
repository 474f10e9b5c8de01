global:
  scrape_interval: 5s

scrape_configs:
  - job_name: densecount
    static_configs:
      - targets: ["densecount:8000"]
