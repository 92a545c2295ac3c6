{{- if .Values.test.enabled -}}
apiVersion: v1
kind: Pod
metadata:
  {{- include "bridge.metadata" (dict "root" . "suffix" "check" "labels" .Values.podLabels) | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  containers:
    - name: check
      args: [check, -c, /config/bridge.yaml]
      {{- include "bridge.container" . | nindent 6 }}
  {{- include "bridge.pod" . | nindent 2 }}
{{- end }}
