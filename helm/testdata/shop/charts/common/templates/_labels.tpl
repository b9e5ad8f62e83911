{{- define "common.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
team: {{ .Values.global.team }}
{{- end }}
