image:
  repository: [[ quote .Repository ]]
  tag: [[ quote .Tag ]]
  # If set, it decides which image runs, whatever the tag says.
  digest: [[ quote .Digest ]]
  pullPolicy: [[ .Container.ImagePullPolicy ]]
imagePullSecrets: []

# One replica leads, and the others stand by.
replicas: [[ .Replicas ]]
podDisruptionBudget:
  enabled: true

# GOMEMLIMIT is set to nine tenths of the memory limit.
resources:[[ nested .Container.Resources ]]

# The only namespaces that the operator sees, and has Roles in. If empty, it has all.
watchNamespaces: [[ json .Namespaces ]]

nodeSelector: {}
tolerations: []
affinity: {}
# If empty, the replicas prefer different nodes.
topologySpreadConstraints: []
priorityClassName: ""

podLabels: {}
podAnnotations: {}
podSecurityContext:[[ nested .Pod.SecurityContext ]]
securityContext:[[ nested .Container.SecurityContext ]]
serviceAccount:
  annotations: {}

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Begins the names of the release's objects. If empty, it is made from the release's name.
fullnameOverride: ""

crds:
  # Turn it off if another release, or something else, installs them.
  enabled: true
  # Without it, an uninstall deletes the CRDs, and so every object of their kinds.
  keep: true

metrics:
  enabled: true
  # Serves them over TLS, to tokens that may get /metrics.
  secure: true

# These two need the Prometheus operator. Their labels are for its selectors.
serviceMonitor:
  enabled: [[ .Monitoring ]]
  labels: {}
alerts:
  enabled: [[ .Monitoring ]]
  labels: {}

# A ConfigMap for Grafana's sidecar to load.
dashboard:
  enabled: [[ .Monitoring ]]
  labels:
    grafana_dashboard: "1"

networkPolicy:
  enabled: false
  # The peers that may connect to each port. If a list is empty, anybody may.
  metricsFrom:
  - namespaceSelector:
      matchLabels:
        metrics: enabled
[[- if .Webhooks ]]
  # To narrow it, list the addresses of the API servers as ipBlocks.
  webhooksFrom: []

# Has cert-manager issue the webhooks' certificate. Otherwise the operator keeps one of its own.
certManager:
  enabled: false
  # If empty, the chart makes a CA for the release.
  issuerRef: {}
[[- end ]]
