apiVersion: db.example.com/v1
kind: Database
metadata:
  name: my-prod-db
spec:
  members: 2
  version: "17.6"
  storage: 10Gi
