{{- if le (int .Values.terminationGracePeriodSeconds) 16 }}
  {{- fail "terminationGracePeriodSeconds must be above 16: the gateway may take 15 s to drain and 1 s to leave its group" }}
{{- end -}}
{{- $selector := include "bridge.selector" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "bridge.metadata" (dict "root" .) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # An old pod stops only once a new one has joined the group and stayed in it.
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $selector) (.Values.podLabels | default dict) (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      containers:
        - name: gateway
          args: [run, -c, /config/bridge.yaml, --listen, {{ include "bridge.listen" . | quote }}]
          ports:
            - {name: http, containerPort: {{ .Values.listen.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          {{- include "bridge.container" . | nindent 10 }}
        {{- with .Values.extraContainers }}
        {{- include "bridge.hardened" . | nindent 8 }}
        {{- end }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- with .Values.topologySpread.keys }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: {{ $.Values.topologySpread.whenUnsatisfiable }}
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
        {{- end }}
      {{- end }}
      {{- include "bridge.pod" . | nindent 6 }}
