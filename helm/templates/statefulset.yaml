apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "weir.name" . }}
  {{- include "weir.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- else }}
  {{- /* An upgrade that removed the field would leave one pod. */}}
  {{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (include "weir.name" .) }}
  replicas: {{ .spec.replicas }}
  {{- end }}
  {{- end }}
  serviceName: {{ include "weir.name" . }}
  # Started in turn, the first pod would restore every task alone. Updates still go one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "weir.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "weir.selector" . | nindent 8 }}
        {{- range $name, $value := .Values.podLabels }}
        {{ toJson $name }}: {{ toJson $value }}
        {{- end }}
      # The service reads its pipeline once, so a new one must restart the pods.
      annotations: {{ merge (dict "checksum/pipeline" (sha256sum .Values.pipeline)) .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ include "weir.name" . }}
      automountServiceAccountToken: false
      # A Service named weir-x would otherwise add variables named WEIR_X_*.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints }}
        - {{ toJson . }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "weir.selector" . | nindent 14 }}
        {{- end }}
      containers:
        - name: weir
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext: {{ toJson .Values.securityContext }}
          resources: {{ toJson .Values.resources }}
          # The log's last line says why the service stopped.
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: http, containerPort: 8080}
          env:
            {{- include "weir.env" . | nindent 12 }}
          {{- with .Values.envFromSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          # Only readiness waits for a restore, so no restore is cut short, however long.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          volumeMounts:
            - {name: state, mountPath: /var/lib/weir}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/weir, readOnly: true}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: config
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap:
                  name: {{ include "weir.name" . }}
                  items: [{key: pipeline.yaml, path: job/pipeline.yaml}]
              {{- with .Values.httpToken }}{{ if .existingSecret }}
              - secret:
                  name: {{ quote .existingSecret }}
                  items: [{key: {{ quote .key }}, path: http/token}]
              {{- end }}{{ end }}
              {{- with .Values.tls }}{{ if and .existingSecret .caKey }}
              - secret:
                  name: {{ quote .existingSecret }}
                  items: [{key: {{ quote .caKey }}, path: tls/ca.crt}]
              {{- end }}{{ if .certKey }}
              - secret:
                  name: {{ quote .existingSecret }}
                  items:
                    - {key: {{ quote .certKey }}, path: tls/tls.crt}
                    - {key: {{ quote .keyKey }}, path: tls/tls.key}
              {{- end }}{{ end }}
              {{- with .Values.sasl }}{{ if .existingSecret }}
              - secret:
                  name: {{ quote .existingSecret }}
                  items: [{key: {{ quote .passwordKey }}, path: sasl/password}]
              {{- end }}{{ end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ toJson .Values.persistence.size }}
