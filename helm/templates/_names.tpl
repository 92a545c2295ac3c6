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

{{- define "bridge.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "bridge.name" .) "") -}}
{{- end -}}

{{/* Takes `root`, and optionally a `suffix` or a whole `name`, more `labels`, and `annotations`. */}}
{{- define "bridge.metadata" -}}
name: {{ .name | default (list (include "bridge.name" .root) .suffix | compact | join "-") | quote }}
labels:
  {{- merge (include "bridge.identity" .root | fromYaml) (.labels | default dict) (.root.Values.commonLabels | default dict) | toYaml | nindent 2 }}
{{- with .annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
