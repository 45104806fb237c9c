apiVersion: v1
kind: Service
metadata:
  name: {{ include "weir.name" . }}
  {{- include "weir.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A pod that restores one task still answers for its others, and has metrics.
  publishNotReadyAddresses: true
  selector:
    {{- include "weir.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
