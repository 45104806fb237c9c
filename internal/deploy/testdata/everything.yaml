# Turns on every part of the chart.
image: {pullSecrets: [registry]}
env: {WEIR_STANDBY_REPLICAS: 1}
envFromSecrets: [s3]
httpToken: {existingSecret: http}
tls: {enabled: true, existingSecret: certificates, certKey: client.crt, keyKey: client.key}
sasl: {mechanism: SCRAM-SHA-512, username: weir, existingSecret: login}
persistence: {size: 1Ti, storageClass: fast}
ipv6: true
disruptionBudget: {maxUnavailable: 25%}
serviceAccountAnnotations: {example.com/role: snapshots}
podAnnotations: {example.com/note: "{{ text }}"}
podLabels: {team: "1"}
nodeSelector: {disk: ssd}
tolerations: [{key: streams, operator: Exists}]
topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
extraVolumes: [{name: snapshots, persistentVolumeClaim: {claimName: snapshots}}]
extraVolumeMounts: [{name: snapshots, mountPath: /snapshots}]
serviceMonitor: {enabled: true, labels: {release: prometheus}}
alerts: {enabled: true, runbookURL: "https://example.com/runbook", without: [WeirWatermarkBehind], labels: {release: prometheus}}
dashboard: {enabled: true}
autoscaling: {enabled: true, lagPerPod: 10000000}
