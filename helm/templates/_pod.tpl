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
{{- if .Values.accountsSecrets }}
- {name: accounts, mountPath: /accounts, readOnly: true}
{{- end }}
{{- with .Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "bridge.securityContext" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* Takes a list of containers. */}}
{{- define "bridge.hardened" -}}
{{- $containers := list -}}
{{- range . -}}
  {{- $defaults := .securityContext | empty | ternary (include "bridge.securityContext" . | fromYaml) dict -}}
  {{- $containers = append $containers (merge $defaults .) -}}
{{- end -}}
{{- toYaml $containers -}}
{{- end -}}

{{- define "bridge.container" -}}
{{- $image := .Values.image -}}
{{- $version := empty $image.digest | ternary (print ":" ($image.tag | default .Chart.AppVersion)) (print "@" $image.digest) -}}
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "bridge.securityContext" . }}
{{- range $key := list "env" "envFrom" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
volumeMounts:
  {{- include "bridge.mounts" . | nindent 2 }}
{{- end -}}

{{- define "bridge.pod" -}}
automountServiceAccountToken: false
{{- with include "bridge.serviceAccount" . }}
serviceAccountName: {{ quote . }}
{{- end }}
enableServiceLinks: false
{{- with .Values.initContainers }}
initContainers:
  {{- include "bridge.hardened" . | nindent 2 }}
{{- end }}
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
volumes:
  - name: config
    configMap: {name: {{ .Values.existingConfigMap | default (include "bridge.name" .) | quote }}}
  - name: tmp
    emptyDir: {sizeLimit: 16Mi}
  {{- range $number, $name := include "bridge.secrets" . | fromYamlArray }}
  - name: secret-{{ $number }}
    secret: {secretName: {{ quote $name }}}
  {{- end }}
  {{- with .Values.accountsSecrets }}
  {{- /* None is optional: a Secret that has been deleted must not look like customers leaving. */}}
  - name: accounts
    projected:
      sources:
        {{- range . }}
        - secret: {name: {{ quote . }}}
        {{- end }}
  {{- end }}
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
