apiVersion: external.example.com/v1
kind: Record
metadata:
  name: greeting
spec:
  value: hello
