# The gateway's configuration file, as docs/configuration.md describes it. It needs at least
# kafka.bootstrap_servers. It becomes a ConfigMap, so give secrets as *_file or as ${VARIABLE}.
config: {}
# In place of `config`: a ConfigMap of your own, with the file under the key `bridge.yaml`.
existingConfigMap: ""

# A Secret whose key `token` is the ThreadPage token of the account that has no token_file.
existingSecret: ""
# More Secrets. Each, like existingSecret, is mounted as /secrets/<name>/<key>.
extraSecrets: []
# Secrets that hold customers' files, one key NAME.yaml each. Together they become `accounts_dir`.
# Editing one restarts no pod. Editing this list does, so create a few empty ones in advance.
accountsSecrets: []
# For files from elsewhere, such as a CSI driver or a ConfigMap of certificate authorities.
extraVolumes: []
extraVolumeMounts: []

# Environment variables, such as HTTPS_PROXY. A pod sees a changed one only when it restarts.
env: []      # - {name: HTTPS_PROXY, value: "http://proxy.example:3128"}
envFrom: []  # - secretRef: {name: proxy}

# The gateway never calls Kubernetes. It needs an account only for a cloud role, as with MSK IAM.
serviceAccount:
  create: false
  name: ""  # default: the release's name if created, and otherwise the namespace's default
  annotations: {}

image:
  repository: threadpage-bridge  # not published: build deploy/Dockerfile and push it
  tag: ""                        # default: the chart's appVersion
  digest: ""                     # sha256:...; used in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
listen:
  host: 0.0.0.0  # "[::]" on an IPv6 cluster
  port: 8080
service:
  annotations: {}
ingress:
  enabled: false
  className: ""
  annotations: {}
  # Without `paths`, a host serves the console, the admin API and pull feeds, but not /metrics.
  hosts: []  # - {host: bridge.example, paths: [{path: /, pathType: Prefix}]}
  tls: []    # - {hosts: [bridge.example], secretName: bridge-tls}

# Size the limit for one replica that runs everything: docs/performance.md has the figures. There is
# no CPU limit, because a replica that is throttled for too long loses its shards to the others.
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
commonLabels: {}  # for every object that the chart makes, and the pods
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

# A container without a securityContext gets the gateway's.
initContainers: []
extraContainers: []
# More manifests, as objects or as text. Helm templates in them are expanded.
extraObjects: []

# kube-prometheus-stack selects these two by the label `release: <its release's name>`.
serviceMonitor:
  enabled: false
  interval: 15s
  metricRelabelings: []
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
