apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bridge.metadata" (dict "root" .) | nindent 2 }}
data:
  bridge.yaml: |
    {{- include "bridge.config" . | nindent 4 }}
