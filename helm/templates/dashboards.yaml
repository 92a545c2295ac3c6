{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $suffix := base $path | trimSuffix ".json" | replace "_" "-" }}
  {{- include "bridge.metadata" (dict "root" $ "suffix" $suffix "labels" $.Values.dashboards.labels "annotations" $.Values.dashboards.annotations) | nindent 2 }}
data:
  {{- /* The sidecar writes every chart's keys into one folder. */}}
  {{ $.Chart.Name }}-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
