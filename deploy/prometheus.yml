global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: trackscore
    # The name has a record for each replica.
    dns_sd_configs:
      - names: [scorer]
        type: A
        port: 9464
        refresh_interval: 5s
