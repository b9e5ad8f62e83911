{{/* Begins the name of each object. With a suffix, it must still be fit for a Service. */}}
{{- define "[[ .Name ]].fullname" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (regexMatch "^[a-z]" $name) -}}
{{- $name = printf "[[ .Name ]]-%s" $name -}}
{{- else if not (contains "[[ .Name ]]" $name) -}}
{{- $name = printf "%s-[[ .Name ]]" $name -}}
{{- end -}}
{{- if gt (len $name) 50 -}}
{{- $name = printf "%s-%s" (trunc 41 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- .Values.fullnameOverride | default $name -}}
{{- end }}

{{- define "[[ .Name ]].selectorLabels" -}}
app.kubernetes.io/name: "[[ .Name ]]"
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "[[ .Name ]].labels" -}}
{{ include "[[ .Name ]].selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{- define "[[ .Name ]].image" -}}
{{- with .Values.image }}{{ .repository }}{{ with .tag }}:{{ . }}{{ end }}{{ with .digest }}@{{ . }}{{ end }}{{ end -}}
{{- end }}

{{/* Nine tenths of the container's memory limit. It is empty if there is none, or if extraEnv has the variable. */}}
{{- define "[[ .Name ]].memoryLimit" -}}
{{- $limit := dig "limits" "memory" "" (.Values.resources | default dict) | toString -}}
{{- range .Values.extraEnv }}{{ if eq .name "GOMEMLIMIT" }}{{ $limit = "" }}{{ end }}{{ end -}}
{{- $unit := regexFind "[A-Za-z]*$" $limit -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- with divf (mulf (trimSuffix $unit $limit) (get $units $unit) 0.9) 1048576 | int }}{{ . }}MiB{{ end -}}
{{- end }}
