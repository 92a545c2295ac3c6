{{/* What the gateway's pods share with the test's. Volumes are mounted whole, since the kubelet
updates neither a subPath nor a variable. */}}

{{- define "bridge.secrets" -}}
{{- prepend (.Values.extraSecrets | default list) .Values.existingSecret | compact | uniq | toYaml -}}
{{- end -}}

{{- define "bridge.mounts" -}}
- {name: config, mountPath: /config, readOnly: true}
- {name: tmp, mountPath: /tmp}
{{- range $number, $name := include "bridge.secrets" . | fromYamlArray }}
- {name: secret-{{ $number }}, mountPath: /secrets/{{ $name }}, readOnly: true}
{{- end }}
{{- with .Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "bridge.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
volumeMounts:
  {{- include "bridge.mounts" . | nindent 2 }}
{{- end -}}

{{- define "bridge.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
volumes:
  - name: config
    configMap: {name: {{ include "bridge.name" . | quote }}}
  - name: tmp
    emptyDir: {sizeLimit: 16Mi}
  {{- range $number, $name := include "bridge.secrets" . | fromYamlArray }}
  - name: secret-{{ $number }}
    secret: {secretName: {{ quote $name }}}
  {{- end }}
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
