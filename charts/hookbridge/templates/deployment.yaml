{{- range $variable, $_ := .Values.settings }}
{{- if hasSuffix "_TOKEN" $variable }}
{{- fail (printf "settings.%s would be kept in the clear: put it in the Secret that existingSecret names" $variable) }}
{{- end }}
{{- end }}
{{- $name := include "hookbridge.fullname" . }}
{{- $secret := required "existingSecret must name a Secret that holds BRIDGE_ADMIN_TOKEN" .Values.existingSecret }}
{{- $postgres := .Values.postgres }}
{{- if and (gt (int .Values.replicaCount) 1) (not $postgres.enabled) }}
{{- fail "more than one replica needs postgres.enabled=true: only one process can hold a SQLite file" }}
{{- end }}
{{- $port := int .Values.port }}
{{- $env := dict "BRIDGE_DATA" "/data" "BRIDGE_LISTEN" (printf "0.0.0.0:%d" $port) "BRIDGE_URL" (printf "http://127.0.0.1:%d" $port) }}
{{- $env = merge $env .Values.settings (dict "HTTPS_PROXY" .Values.proxy.url "NO_PROXY" .Values.proxy.noProxy) }}
{{- if .Values.caCertificates }}
{{- $_ := set $env "SSL_CERT_DIR" "/etc/ssl/certs:/etc/hookbridge/ca" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "hookbridge.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    {{- if $postgres.enabled }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # One process owns the SQLite file, so the old pod stops before the new one starts.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "hookbridge.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "hookbridge.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/ca" (sha256sum .Values.caCertificates)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- pick .Values "serviceAccountName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" | toYaml | nindent 6 }}
      {{- if $postgres.enabled }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "hookbridge.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: hookbridge
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          envFrom:
            - secretRef:
                name: {{ quote $secret }}
          env:
            {{- /* BRIDGE_TOKEN, with BRIDGE_URL, lets `kubectl exec` run the other commands. */}}
            {{- range list "BRIDGE_ADMIN_TOKEN" "BRIDGE_TOKEN" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: {name: {{ quote $secret }}, key: BRIDGE_ADMIN_TOKEN}
            {{- end }}
            {{- if $postgres.enabled }}
            - name: BRIDGE_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ $postgres.secretName | default $secret | quote }}
                  key: {{ quote $postgres.secretKey }}
            {{- end }}
            {{- include "hookbridge.env" $env | trim | nindent 12 }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
          # Ten minutes, for a start that has to migrate the data.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- if $postgres.enabled }}
          # GitHub does not retry, so a replica keeps serving until the proxies have stopped sending to it.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.caCertificates }}
            - {name: ca, mountPath: /etc/hookbridge/ca, readOnly: true}
            {{- end }}
      volumes:
        {{- if $postgres.enabled }}
        - name: data
          emptyDir: {}
        {{- else }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default $name | quote }}
        {{- end }}
        - name: tmp
          emptyDir: {}
        {{- if .Values.caCertificates }}
        - name: ca
          configMap:
            name: {{ quote $name }}
        {{- end }}
