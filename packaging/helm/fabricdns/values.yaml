image:
  # Required: where you pushed the image built from packaging/container/Containerfile.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""

# Required: the nodes' interfaces to serve on.
interfaces: []
domain: hpc.cluster
upstreams: []

# An inventory in any supported format. A change is served without a restart.
inventory: ""

# Serves pods under their Slurm node names.
pods:
  enabled: true
  # Empty: the release's namespace. The service account may list and watch pods only there.
  namespace: ""
  # Empty: Slinky's worker pods.
  selector: ""
  # Empty: detected.
  clusterDomain: ""

# More of fabricdns.toml: top-level keys first, then tables.
extraConfig: ""

# /metrics and the probes, on the node's own network.
metrics:
  address: 127.0.0.1
  port: 9153

# As in a container's securityContext. The runtimes' default AppArmor profile forbids writing in
# /sys/fs/bpf, and SELinux's container_t may not use bpf(2). A node without them ignores these two.
appArmorProfile:
  type: Unconfined
seLinuxOptions:
  type: spc_t
# Older runtimes' default profile refuses bpf(2) in spite of CAP_BPF. They need Unconfined.
seccompProfile:
  type: RuntimeDefault

resources: {}
nodeSelector: {}
tolerations: []
