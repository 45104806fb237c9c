{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "weir.name" . }}
  {{- include "weir.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ include "weir.name" . }}}
  minReplicas: {{ int .Values.autoscaling.minReplicas }}
  maxReplicas: {{ int .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: weir_input_lag_offsets}
        target: {type: AverageValue, averageValue: "{{ int64 .Values.autoscaling.lagPerPod }}"}
  behavior: {{ toJson .Values.autoscaling.behavior }}
{{- end }}
