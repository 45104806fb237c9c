# image.repository, brokers and appID are required. See docs/deployment.md.

image:
  # No image is published: build the Dockerfile, and push it to a registry of yours.
  repository: ""
  tag: latest
  pullPolicy: IfNotPresent
  pullSecrets: []

# host:port pairs.
brokers: []
# The consumer group. A new ID is a new application, which needs new volumes.
appID: ""
# The stock service's pipeline, as text: write `pipeline: |`, or use --set-file.
# Leave it empty for an image with a job of its own.
pipeline: ""

# Ignored with autoscaling.
replicas: 2

# Other variables, such as WEIR_STANDBY_REPLICAS: 1. Nothing in a value is expanded.
# The schema refuses those that the chart sets itself, and the service's secrets.
env: {}
# Existing secrets whose keys become variables, such as AWS_SECRET_ACCESS_KEY.
envFromSecrets: []

# The bearer token for queries of state. With none, they are not served.
httpToken:
  existingSecret: ""
  key: token

# For the connections to Kafka. With no secret, the image's authorities are trusted.
tls:
  enabled: false
  # Lets a PLAIN password or a token go with no TLS, as in a mesh that encrypts for the pod.
  allowPlaintext: false
  existingSecret: ""
  # Keys in that secret. An empty one is not used; the last two are a client certificate.
  caKey: ca.crt
  certKey: ""
  keyKey: ""

sasl:
  mechanism: ""
  username: ""
  existingSecret: ""
  passwordKey: password

# Each pod's volume. Kubernetes does not let an upgrade change these.
persistence:
  size: 10Gi
  storageClass: ""

# The service sizes its caches by the memory limit, and uses what it is given.
resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 1Gi}

# Time to commit, leave the group and save the state.
terminationGracePeriodSeconds: 60

# Set this if pods' primary addresses are IPv6.
ipv6: false

disruptionBudget:
  enabled: true
  maxUnavailable: 1

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

serviceAccountAnnotations: {}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
affinity: {}
tolerations: []
# If there are none, pods prefer different nodes.
topologySpreadConstraints: []
# For a file:// snapshot folder, or Hadoop's configuration.
extraVolumes: []
extraVolumeMounts: []

# These two need the Prometheus Operator. Give them the labels by which it selects them.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
alerts:
  enabled: false
  # Where your copy of docs/runbook.md is.
  runbookURL: ""
  # Names of alerts to leave out.
  without: []
  labels: {}

# A ConfigMap for Grafana's sidecar. The dashboard shows any release, so enable it in one.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# This needs an adapter that serves weir_input_lag_offsets as a metric of pods.
autoscaling:
  enabled: false
  minReplicas: 2
  # Pods beyond the input's partitions get no tasks.
  maxReplicas: 4
  lagPerPod: 100000
  # Moving a task costs a restore, so it goes a pod at a time.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 120
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies: [{type: Pods, value: 1, periodSeconds: 1800}]
