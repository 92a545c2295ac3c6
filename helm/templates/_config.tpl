{{/* The gateway's file: `config` as given, plus its address and the paths that the chart mounts.
It never holds a secret. */}}

{{- define "bridge.listen" -}}
{{- printf "%s:%d" .Values.listen.host (int .Values.listen.port) -}}
{{- end -}}

{{- define "bridge.config" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- if not (get ($config.kafka | default dict) "bootstrap_servers") -}}
  {{- fail "config.kafka.bootstrap_servers is required: pods keep nothing on disk, so all state is in Kafka" -}}
{{- end -}}
{{- if hasKey $config "listen" -}}
  {{- fail "config.listen would not reach the probes and the Service: set listen.host and listen.port" -}}
{{- end -}}
{{- if .Values.accountsSecrets -}}
  {{- if hasKey $config "accounts_dir" -}}
    {{- fail "accountsSecrets become accounts_dir: remove config.accounts_dir" -}}
  {{- end -}}
  {{- $_ := set $config "accounts_dir" "/accounts" -}}
{{- end -}}
{{- $folders := list -}}
{{- range include "bridge.mounts" . | fromYamlArray -}}
  {{- if not (has .name (list "config" "tmp")) -}}
    {{- $folders = append $folders (trimSuffix "/" .mountPath) -}}
  {{- end -}}
{{- end -}}
{{- include "bridge.check" (dict "value" $config "key" "" "path" "config" "folders" $folders "values" .Values) -}}

{{- /* Adding customers must not take away the account that existingSecret gave. */ -}}
{{- if and (not $config.accounts) (or .Values.existingSecret (not $config.accounts_dir)) -}}
  {{- $_ := set $config "accounts" (dict "default" dict) -}}
{{- end -}}
{{- $tokenTaken := false -}}
{{- range $name, $account := $config.accounts -}}
  {{- $account = $account | default dict -}}
  {{- if not (or $account.token_file $account.token) -}}
    {{- if not $.Values.existingSecret -}}
      {{- fail (printf "the account %s has no token: set existingSecret to a Secret with the key token" $name) -}}
    {{- else if $tokenTaken -}}
      {{- fail (printf "config.accounts.%s needs a token_file: existingSecret's token can serve only one account" $name) -}}
    {{- end -}}
    {{- $tokenTaken = true -}}
    {{- $_ := set $config.accounts $name (set $account "token_file" (printf "/secrets/%s/token" $.Values.existingSecret)) -}}
  {{- end -}}
{{- end -}}
{{- /* The pod's arguments say it too, but a command under `kubectl exec` reads it here. */ -}}
{{- set $config "listen" (include "bridge.listen" .) | toYaml -}}
{{- end -}}
