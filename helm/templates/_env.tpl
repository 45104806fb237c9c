{{- define "weir.env" -}}
- name: POD_IP
  valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}
- name: WEIR_INSTANCE_ID
  valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
- name: WEIR_ADVERTISED_ADDR
  value: {{ ternary "[$(POD_IP)]:8080" "$(POD_IP):8080" .Values.ipv6 | quote }}
- name: WEIR_HTTP_ADDR
  value: ":8080"
- name: WEIR_STATE_DIR
  value: /var/lib/weir/state
- name: WEIR_BROKERS
  value: {{ join "," .Values.brokers | quote }}
- name: WEIR_APP_ID
  value: {{ quote .Values.appID }}
{{- if .Values.pipeline }}
- name: WEIR_PIPELINE_FILE
  value: /etc/weir/job/pipeline.yaml
{{- end }}
{{- if .Values.httpToken.existingSecret }}
- name: WEIR_HTTP_TOKEN_FILE
  value: /etc/weir/http/token
{{- end }}
{{- with .Values.tls }}
{{- if .enabled }}
- name: WEIR_TLS
  value: "true"
{{- else if .allowPlaintext }}
- name: WEIR_TLS
  value: "false"
{{- end }}
{{- if and .existingSecret .caKey }}
- name: WEIR_TLS_CA_FILE
  value: /etc/weir/tls/ca.crt
{{- end }}
{{- if .certKey }}
- name: WEIR_TLS_CERT_FILE
  value: /etc/weir/tls/tls.crt
- name: WEIR_TLS_KEY_FILE
  value: /etc/weir/tls/tls.key
{{- end }}
{{- end }}
{{- with .Values.sasl.mechanism }}
- name: WEIR_SASL_MECHANISM
  value: {{ include "weir.literal" . }}
{{- end }}
{{- with .Values.sasl.username }}
- name: WEIR_SASL_USERNAME
  value: {{ include "weir.literal" . }}
{{- end }}
{{- if .Values.sasl.existingSecret }}
- name: WEIR_SASL_PASSWORD_FILE
  value: /etc/weir/sasl/password
{{- end }}
{{- range $name, $value := .Values.env }}
- name: {{ quote $name }}
  value: {{ include "weir.literal" $value }}
{{- end }}
{{- end }}
