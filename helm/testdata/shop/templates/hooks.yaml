apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: shop}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-schema
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-weight: "-1"
data: {made: "revision {{ .Release.Revision }}"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-announced
  annotations:
    helm.sh/hook: post-install,post-upgrade
data: {made: "revision {{ .Release.Revision }}"}
