{{- if .Values.networkPolicy.enabled -}}
{{- $config := .Values.config | default dict -}}
{{- $brokers := dig "bootstrap_servers" "" ($config.kafka | default dict) | toJson -}}
{{- $hidden := or .Values.existingConfigMap (contains "${" $brokers) -}}
{{- if and $hidden (not .Values.networkPolicy.extraEgress) -}}
  {{- fail "the chart cannot see the brokers' ports, so the NetworkPolicy would cut Kafka off: open them in networkPolicy.extraEgress" -}}
{{- end -}}
{{- $ports := list 443 -}}
{{- range regexFindAll `:\d+\s*[,"]` $brokers -1 -}}
  {{- $ports = append $ports (regexFind `\d+` . | atoi) -}}
{{- end -}}
{{- range regexFindAll `(?i)https?://[^/"]+` (list $config .Values.env | toJson) -1 -}}
  {{- $usual := hasPrefix "https" (lower .) | ternary "443" "80" -}}
  {{- $ports = append $ports (regexFind `:\d+$` . | trimPrefix ":" | default $usual | atoi) -}}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "bridge.metadata" (dict "root" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "bridge.identity" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: http}
      {{- with .Values.networkPolicy.ingressFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # HTTPS, the brokers, and each URL of the configuration and the environment.
    - ports:
        {{- range uniq $ports }}
        - {port: {{ . }}}
        {{- end }}
    {{- if or $config.endpoints .Values.existingConfigMap }}
    # A policy sees the port of a receiver's pod, which need not be that of its Service.
    - to:
        - namespaceSelector: {}
    {{- end }}
    {{- with .Values.networkPolicy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
