{{- if .Values.podDisruptionBudget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "bridge.metadata" (dict "root" .) | nindent 2 }}
spec:
  maxUnavailable: 1
  # Pods that wait for Kafka must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "bridge.selector" . | nindent 6 }}
{{- end }}
