name      = "{{.Name}}"
data_dir  = "{{.Dir}}/{{.Name}}"
bind_addr = "{{.Host}}"
log_level = "WARN"

ports {
  http = {{.HTTP}}
  rpc  = {{.RPC}}
  serf = {{.Serf}}
}

advertise {
  http = "{{.Host}}"
  rpc  = "{{.Host}}"
  serf = "{{.Host}}"
}

# Nomad is to call nobody.
disable_update_check = true

client {
  enabled = false
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
  }
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

server {
  enabled          = true
  bootstrap_expect = {{.Servers}}

  server_join {
    retry_join     = ["{{.Join}}"]
    retry_interval = "200ms"
  }

  # Its simulated nodes never heartbeat.
  min_heartbeat_ttl      = "1h"
  failover_heartbeat_ttl = "2h"

  client_introduction {
    enforcement = "none"
  }

  # All that follows makes it place faster.
  num_schedulers      = {{.Schedulers}}
  enable_event_broker = false

  raft_boltdb {
    no_freelist_sync = true
  }
}

telemetry {
  collection_interval = "60s"
}

limits {
  http_max_conns_per_client = 0
  rpc_max_conns_per_client  = 0
}
