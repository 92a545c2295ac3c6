{{- if and .Values.existingConfigMap .Values.config -}}
  {{- fail "config would have no effect beside existingConfigMap: keep one of the two" -}}
{{- else if not .Values.existingConfigMap -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bridge.metadata" (dict "root" .) | nindent 2 }}
data:
  bridge.yaml: |
    {{- include "bridge.config" . | nindent 4 }}
{{- end }}
