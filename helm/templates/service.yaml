apiVersion: v1
kind: Service
metadata:
  {{- include "bridge.metadata" (dict "root" . "annotations" .Values.service.annotations) | nindent 2 }}
spec:
  selector:
    {{- include "bridge.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.listen.port }}, targetPort: http}
