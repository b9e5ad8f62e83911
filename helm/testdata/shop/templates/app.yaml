apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "common.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations:
        checksum: {{ .Values.settings | toJson | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      securityContext: {}
      containers:
      - name: shop
        image: "shop:{{ .Chart.AppVersion }}"
        resources: {limits: {cpu: 0.5}}
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: ServiceAccount
  metadata: {name: {{ .Release.Name }}}
- apiVersion: shop.example.com/v1
  kind: Shelf
  metadata: {name: {{ .Release.Name }}}
  spec: {size: 3}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  greeting: {{ tpl .Values.greeting . | quote }}
  conf: {{ tpl (.Files.Get "files/shop.conf") . | quote }}
  release: {{ printf "%s %d %t %t" .Release.Service .Release.Revision .Release.IsInstall .Release.IsUpgrade }}
  kubernetes: {{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.KubeVersion }}
  apis: {{ range list "apps/v1" "apps/v1/Deployment" "apps/v1/Scale" "shop.example.com/v1/Shelf" "absent.example.com/v1" }}{{ $.Capabilities.APIVersions.Has . }}-{{ end }}
  region: {{ dig "data" "region" "nowhere" (lookup "v1" "ConfigMap" .Release.Namespace "site") }}
  quotas: {{ len (lookup "v1" "ResourceQuota" .Release.Namespace "").items | quote }}
  {{- range $key, $value := .Values.settings }}
  {{ $key }}: {{ $value | quote }}
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-orders
  annotations: {helm.sh/resource-policy: keep}
stringData: {first: order-one}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}-{{ .Release.Name }}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [get]}
{{- if .Values.ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name }}
spec:
  defaultBackend: {service: {name: {{ .Release.Name }}, port: {number: 80}}}
{{- end }}
