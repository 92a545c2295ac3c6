# The gateway's configuration file, as docs/configuration.md describes it. It needs at least
# kafka.bootstrap_servers. It becomes a ConfigMap, so secrets are given in their *_file form.
config: {}

# A Secret whose key `token` is the ThreadPage token of the account that has no token_file.
existingSecret: ""
# More Secrets. Each, like existingSecret, is mounted as /secrets/<name>/<key>.
extraSecrets: []
# For files from elsewhere, such as a CSI driver or a ConfigMap of certificate authorities.
extraVolumes: []
extraVolumeMounts: []

image:
  repository: threadpage-bridge  # not published: build deploy/Dockerfile and push it
  tag: ""                        # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
listen:
  host: 0.0.0.0  # "[::]" on an IPv6 cluster
  port: 8080

# Measured with one feed: about 65 MiB idle, and under 110 MiB under load. A full repeat window
# adds about 17 MiB a feed, and one replica may have to run them all: the limit holds 20 such feeds.
# One CPU-second publishes about 180,000 events. There is no CPU limit, since a replica that is
# throttled past its lease drops its shards.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}

# Stopping takes at most 16 s: 15 s to drain, and 1 s to leave the group.
terminationGracePeriodSeconds: 30

podDisruptionBudget:
  enabled: true
topologySpread:
  keys: [kubernetes.io/hostname, topology.kubernetes.io/zone]
  whenUnsatisfiable: ScheduleAnyway

# On OpenShift, set the three IDs to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

fullnameOverride: ""
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

# kube-prometheus-stack selects these two by the label `release: <its release's name>`.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  runbookUrl: docs/runbook.md  # the URL at which your team reads that page, for the alerts' links

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

networkPolicy:
  enabled: false
  ingressFrom: []  # peers that may reach the gateway's port; empty means any
  extraEgress: []  # rules for ports that `config` does not show

# `helm test` runs `threadpage-bridge check` with the gateway's files.
test:
  enabled: false
