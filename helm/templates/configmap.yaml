apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "weir.name" . }}
  {{- include "weir.metadata" . | nindent 2 }}
data:
  pipeline.yaml: {{ toJson .Values.pipeline }}
