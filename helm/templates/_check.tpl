{{/* Fails on what cannot work in `config`. A message never repeats a value, which may be a secret.
Each of these takes a `value`, its `key` and `path`, the mounted `folders`, and the chart's `values`. */}}

{{- define "bridge.check" -}}
{{- if kindIs "map" .value -}}
  {{- range $key, $value := .value -}}
    {{- $inner := omit $ "key" "value" "path" -}}
    {{- $_ := set (set (set $inner "key" $key) "value" $value) "path" (printf "%s.%s" $.path $key) -}}
    {{- include "bridge.check" $inner -}}
  {{- end -}}
{{- else if kindIs "slice" .value -}}
  {{- range .value -}}
    {{- include "bridge.check" (set (omit $ "value") "value" .) -}}
  {{- end -}}
{{- else if regexMatch `^config\.endpoints\.[^.]+\.body(\.|$)` .path -}}
  {{- /* The keys of a webhook's body are the receiver's, and mean nothing here. */ -}}
  {{- include "bridge.checkVariables" . -}}
{{- else if kindIs "invalid" .value -}}
  {{- if eq .key "tls" -}}
    {{- fail (printf "%s is empty, which Helm would pass on as no TLS: write tls: true, or remove the key" .path) -}}
  {{- else if and (has .key (list "feeds" "event_types" "filter" "sasl")) (regexMatch `^config\.(kafka|(endpoints|readers)\.[^.]+)\.\w+$` .path) -}}
    {{- fail (printf "%s is empty, and leaving it out would allow more: give it a value, or remove the key" .path) -}}
  {{- end -}}
{{- else if or (hasSuffix "_file" .key) (eq .path "config.accounts_dir") -}}
  {{- include "bridge.checkMounted" . -}}
{{- else -}}
  {{- include "bridge.checkNoSecret" . -}}
  {{- include "bridge.checkVariables" . -}}
{{- end -}}
{{- end -}}

{{- define "bridge.checkMounted" -}}
{{- $mounted := false -}}
{{- range .folders -}}
  {{- $mounted = or $mounted (hasPrefix (print . "/") (print $.value "/")) -}}
{{- end -}}
{{- if not $mounted -}}
  {{- fail (printf "%s names a file that is not mounted: write /secrets/<name>/<key>, and list that Secret in extraSecrets" .path) -}}
{{- end -}}
{{- end -}}

{{/* A secret may be a ${VARIABLE}. So may a URL's password and the values of its query. */}}
{{- define "bridge.checkNoSecret" -}}
{{- $text := toString .value -}}
{{- $secrets := list "token" "admin_token" "secret" "api_key" "password" "key_password" "client_secret" -}}
{{- $inline := false -}}
{{- if or (has .key $secrets) (regexMatch `^config\.endpoints\..+\.headers\.` .path) -}}
  {{- $inline = not (regexMatch `^((Bearer|Basic) )?\$\{\w+\}$` $text) -}}
{{- else if has .key (list "url" "proxy") -}}
  {{- $rest := regexReplaceAll `[?&][^=&]+=\$\{\w+\}|([^/:]*:)?\$\{\w+\}@` $text "" -}}
  {{- $inline = regexMatch `[?&]|//[^/]*@` $rest -}}
{{- end -}}
{{- if $inline -}}
  {{- fail (printf "%s may be a secret, and config becomes a ConfigMap: put it in a Secret, list that in extraSecrets, and write %s_file: /secrets/<name>/<key>" .path .key) -}}
{{- end -}}
{{- end -}}

{{/* What envFrom holds cannot be seen from here, so with it any variable passes. */}}
{{- define "bridge.checkVariables" -}}
{{- $rest := toString .value | replace "$${" "" -}}
{{- range .values.env -}}
  {{- $rest = replace (printf "${%s}" .name) "" $rest -}}
{{- end -}}
{{- if and (contains "${" $rest) (not .values.envFrom) -}}
  {{- fail (printf "%s names an environment variable that the pods are not given: add it to env or envFrom, or write the value" .path) -}}
{{- end -}}
{{- end -}}
