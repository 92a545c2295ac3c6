{{/* Names and labels. The selector is immutable in a Deployment, so it holds no version. */}}

{{- define "bridge.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "bridge.identity" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "bridge.selector" -}}
{{ include "bridge.identity" . }}
app.kubernetes.io/component: gateway
{{- end -}}

{{/* Takes `root`, and optionally a `suffix` for the name and more `labels`. */}}
{{- define "bridge.metadata" -}}
name: {{ list (include "bridge.name" .root) .suffix | compact | join "-" | quote }}
labels:
  {{- merge (include "bridge.identity" .root | fromYaml) (.labels | default dict) | toYaml | nindent 2 }}
{{- end -}}
