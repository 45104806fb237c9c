{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "weir.name" . }}-dashboard
  {{- include "weir.metadata" . | nindent 2 }}
    {{- range $name, $value := .Values.dashboard.labels }}
    {{ toJson $name }}: {{ toJson $value }}
    {{- end }}
data:
  weir.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
