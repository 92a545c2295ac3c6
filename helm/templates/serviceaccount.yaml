{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "bridge.metadata" (dict "root" . "name" (include "bridge.serviceAccount" .) "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
automountServiceAccountToken: false
{{- else if .Values.serviceAccount.annotations -}}
  {{- fail "serviceAccount.annotations would have no effect: set serviceAccount.create to true, or annotate your own account" -}}
{{- end }}
