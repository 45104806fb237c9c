{{- if .Values.alerts.enabled }}
{{- /* A ServiceMonitor's targets have the Service's name as their job. */}}
{{- $release := printf "job=%q,namespace=%q" (include "weir.name" .) .Release.Namespace }}
{{- $group := first (.Files.Get "files/alerts.yaml" | replace "job=\"weir\"" $release | fromYaml).groups }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "weir.name" . }}
  {{- include "weir.metadata" . | nindent 2 }}
    {{- range $name, $value := .Values.alerts.labels }}
    {{ toJson $name }}: {{ toJson $value }}
    {{- end }}
spec:
  groups:
    - name: {{ $group.name }}
      rules:
        {{- range $rule := $group.rules }}
        {{- with $.Values.alerts.runbookURL }}
        {{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
        {{- end }}
        {{- if not (has $rule.alert $.Values.alerts.without) }}
        {{- list $rule | toYaml | nindent 8 }}
        {{- end }}
        {{- end }}
{{- end }}
