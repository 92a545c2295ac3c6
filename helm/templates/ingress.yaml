{{- if .Values.ingress.enabled -}}
{{- /* /metrics asks for no token and names every customer, so it is left out. */ -}}
{{- $usual := list (dict "path" "/" "pathType" "Exact") (dict "path" "/console") (dict "path" "/admin") (dict "path" "/api/integrations") -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "bridge.metadata" (dict "root" . "annotations" .Values.ingress.annotations) | nindent 2 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tls }}
  tls:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range .Values.ingress.hosts }}
    - host: {{ quote .host }}
      http:
        paths:
          {{- range .paths | default $usual }}
          - path: {{ quote .path }}
            pathType: {{ .pathType | default "Prefix" }}
            backend:
              service: {name: {{ include "bridge.name" $ | quote }}, port: {name: http}}
          {{- end }}
    {{- else }}
      {{- fail "ingress.hosts is empty: add one, such as {host: bridge.example}" }}
    {{- end }}
{{- end }}
