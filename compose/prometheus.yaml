global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: weir # the name that the rules select
    static_configs:
      - targets: ["processor-1:8080", "processor-2:8080"]
