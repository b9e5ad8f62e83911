[[- if .Webhooks -]]
{{- if .Values.certManager.enabled }}
{{- $name := include "[[ .Name ]].fullname" . }}
{{- if not .Values.certManager.issuerRef }}
---
# A lasting CA signs the certificate, so that a renewal does not change what the API server has to trust.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: "{{ $name }}-self-signed"
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "[[ .Name ]].labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: "{{ $name }}-ca"
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "[[ .Name ]].labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: "{{ $name }}-ca"
  duration: 87600h
  privateKey:
    rotationPolicy: Never
  secretName: "{{ $name }}-ca"
  issuerRef:
    name: "{{ $name }}-self-signed"
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: "{{ $name }}-ca"
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "[[ .Name ]].labels" . | nindent 4 }}
spec:
  ca:
    secretName: "{{ $name }}-ca"
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: "{{ $name }}-webhook"
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "[[ .Name ]].labels" . | nindent 4 }}
spec:
  dnsNames:
  - "{{ $name }}-webhook.{{ .Release.Namespace }}.svc"
  secretName: "{{ $name }}-webhook-tls"
  issuerRef:
    {{- .Values.certManager.issuerRef | default (dict "name" (printf "%s-ca" $name)) | toYaml | nindent 4 }}
{{- end }}
[[ end -]]
