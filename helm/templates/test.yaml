{{- if .Values.test.enabled -}}
apiVersion: v1
kind: Pod
metadata:
  {{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
  {{- include "bridge.metadata" (dict "root" . "suffix" "check" "labels" .Values.podLabels "annotations" $hook) | nindent 2 }}
spec:
  restartPolicy: Never
  containers:
    - name: check
      args: [check, -c, /config/bridge.yaml]
      {{- include "bridge.container" . | nindent 6 }}
  {{- include "bridge.pod" . | nindent 2 }}
{{- end }}
