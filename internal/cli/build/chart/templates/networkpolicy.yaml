{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "[[ .Name ]].fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "[[ .Name ]].labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "[[ .Name ]].selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  {{- if .Values.metrics.enabled }}
  - ports:
    - port: metrics
    {{- with .Values.networkPolicy.metricsFrom }}
    from:
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
[[- if .Webhooks ]]
  - ports:
    - port: webhooks
    {{- with .Values.networkPolicy.webhooksFrom }}
    from:
    {{- toYaml . | nindent 4 }}
    {{- end }}
[[- end ]]
{{- end }}
