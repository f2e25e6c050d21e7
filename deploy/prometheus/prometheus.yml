# Needs `[metrics] listen = "127.0.0.1:9464"` in hcc's config.toml, and beside this file a token:
#   hccctl token create --scope read --name prometheus > hcc.token
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: hcc
    authorization:
      credentials_file: hcc.token
    static_configs:
      - targets: ["127.0.0.1:9464"]
