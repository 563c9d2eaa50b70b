{{- range $variable, $_ := .Values.settings }}
{{- if hasSuffix "_TOKEN" $variable }}
{{- fail (printf "settings.%s would be kept in the clear: put it in the Secret that existingSecret names" $variable) }}
{{- end }}
{{- end }}
{{- $name := include "github-sync.fullname" . }}
{{- $secret := required "existingSecret must name a Secret that holds the tokens" .Values.existingSecret }}
{{- $env := dict "SYNC_STATE_FILE" "/data/sync.db" "SYNC_HEALTH_PORT" .Values.port "SYNC_REPOS" .Values.repos }}
{{- $env = merge $env .Values.settings (dict "HTTPS_PROXY" .Values.proxy.url "NO_PROXY" .Values.proxy.noProxy) }}
{{- if .Values.caCertificates }}
{{- $_ := set $env "SYNC_CA_FILE" "/etc/github-sync/ca/ca.crt" }}
{{- end }}
{{- if .Values.settings.GITHUB_APP_ID }}
{{- $_ := set $env "GITHUB_APP_KEY_FILE" "/etc/github-sync/app/key.pem" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "github-sync.metadata" . | nindent 2 }}
spec:
  # One process owns the state file, so the old pod stops before the new one starts.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "github-sync.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "github-sync.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/ca" (sha256sum .Values.caCertificates)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" | toYaml | nindent 6 }}
      containers:
        - name: github-sync
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          envFrom:
            - secretRef:
                name: {{ quote $secret }}
          env:
            {{- include "github-sync.env" $env | trim | nindent 12 }}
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
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.caCertificates }}
            - {name: ca, mountPath: /etc/github-sync/ca, readOnly: true}
            {{- end }}
            {{- if .Values.settings.GITHUB_APP_ID }}
            - {name: app, mountPath: /etc/github-sync/app, readOnly: true}
            {{- end }}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default $name | quote }}
        - name: tmp
          emptyDir: {}
        {{- if .Values.caCertificates }}
        - name: ca
          configMap:
            name: {{ quote $name }}
        {{- end }}
        {{- if .Values.settings.GITHUB_APP_ID }}
        - name: app
          secret:
            secretName: {{ quote $secret }}
            items:
              - {key: GITHUB_APP_KEY, path: key.pem}
        {{- end }}
