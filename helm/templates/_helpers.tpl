{{/* Starts with a letter and has no dots, as a Service's must. A release named x gives weir-x. */}}
{{- define "weir.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- $name = ternary $name (print "weir-" $name) (hasPrefix "weir" $name) -}}
{{- /* A StatefulSet with a longer name cannot label its pods. */ -}}
{{- ternary $name (printf "%s-%s" (trunc 43 $name) (sha256sum $name | trunc 8)) (le (len $name) 52) -}}
{{- end }}

{{- define "weir.selector" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* It ends with the labels, so that a resource can add its own. */}}
{{- define "weir.metadata" -}}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "weir.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
  helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* A variable's value, in which Kubernetes is to expand no $(NAME). */}}
{{- define "weir.literal" -}}
{{ ternary . (toJson .) (kindIs "string" .) | replace "$" "$$" | toJson }}
{{- end }}
