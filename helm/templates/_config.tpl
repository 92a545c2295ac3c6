{{/* The gateway's file: `config` as given, plus the token's path. It never holds a secret. */}}

{{- define "bridge.config" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- if not (get ($config.kafka | default dict) "bootstrap_servers") -}}
  {{- fail "config.kafka.bootstrap_servers is required: pods keep nothing on disk, so all state is in Kafka" -}}
{{- end -}}
{{- if hasKey $config "listen" -}}
  {{- fail "config.listen would not reach the probes and the Service: set listen.host and listen.port" -}}
{{- end -}}
{{- $folders := list -}}
{{- range include "bridge.mounts" . | fromYamlArray -}}
  {{- if not (has .name (list "config" "tmp")) -}}
    {{- $folders = append $folders (trimSuffix "/" .mountPath) -}}
  {{- end -}}
{{- end -}}
{{- include "bridge.checkSection" (dict "section" $config "path" "config" "folders" $folders) -}}

{{- $accounts := $config.accounts | default (dict "default" dict) -}}
{{- $tokenTaken := false -}}
{{- range $name, $account := $accounts -}}
  {{- $account = $account | default dict -}}
  {{- if not $account.token_file -}}
    {{- if not $.Values.existingSecret -}}
      {{- fail (printf "the account %s has no token: set existingSecret to a Secret with the key token" $name) -}}
    {{- else if $tokenTaken -}}
      {{- fail (printf "config.accounts.%s needs a token_file: existingSecret's token can serve only one account" $name) -}}
    {{- end -}}
    {{- $tokenTaken = true -}}
    {{- $_ := set $accounts $name (set $account "token_file" (printf "/secrets/%s/token" $.Values.existingSecret)) -}}
  {{- end -}}
{{- end -}}
{{- set $config "accounts" $accounts | toYaml -}}
{{- end -}}

{{/* Fails on what cannot work in `section` or below. A message never repeats a value. */}}
{{- define "bridge.checkSection" -}}
{{- $secrets := list "token" "admin_token" "secret" "api_key" "password" "key_password" "client_secret" -}}
{{- $areHeaders := regexMatch `^config\.endpoints\..+\.headers$` .path -}}
{{- range $key, $value := .section -}}
  {{- $path := printf "%s.%s" $.path $key -}}
  {{- if kindIs "map" $value -}}
    {{- include "bridge.checkSection" (dict "section" $value "path" $path "folders" $.folders) -}}
  {{- else if kindIs "invalid" $value -}}
    {{- if eq $key "tls" -}}
      {{- fail (printf "%s is empty, which Helm would pass on as no TLS: write tls: true, or remove the key" $path) -}}
    {{- end -}}
  {{- else if hasSuffix "_file" $key -}}
    {{- range $file := kindIs "slice" $value | ternary $value (list $value) -}}
      {{- $mounted := false -}}
      {{- range $.folders -}}
        {{- $mounted = or $mounted (hasPrefix (print . "/") (print $file "/")) -}}
      {{- end -}}
      {{- if not $mounted -}}
        {{- fail (printf "%s names a file that is not mounted: write /secrets/<name>/<key>, and list that Secret in extraSecrets" $path) -}}
      {{- end -}}
    {{- end -}}
  {{- else if or $areHeaders (has $key $secrets) (and (eq $key "url") (regexMatch `\?|//[^/]*@` (toString $value))) -}}
    {{- fail (printf "%s may be a secret, and config becomes a ConfigMap: put it in a Secret, list that in extraSecrets, and write %s_file: /secrets/<name>/<key>" $path $key) -}}
  {{- else if toString $value | replace "$${" "" | contains "${" -}}
    {{- fail (printf "%s names an environment variable, and the pods are given none: write the value, or its *_file form if it is a secret" $path) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
