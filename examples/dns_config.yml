# Omnia's DNS settings: fabricdns serve --config dns_config.yml --inventory inventories/omnia.csv
dns_config:
  dns_enabled: true
  dns_domain: hpc.cluster
  dns_ttl: 300
  dns_cache_ttl: 60
  dns_reverse_enabled: true
  dns_fabric_suffixes: ["-ib"]
  dns_soa:
    refresh: 3600
    retry: 600
    expire: 86400
