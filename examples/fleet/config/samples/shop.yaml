apiVersion: fleet.example.com/v1
kind: Placement
metadata:
  name: shop
spec:
  clusters:
    matchLabels:
      tier: edge
  serviceAccountName: deployer
  manifests:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: shop
      data:
        greeting: hello
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: shop
      spec:
        selector:
          matchLabels:
            app: shop
        template:
          metadata:
            labels:
              app: shop
          spec:
            containers:
              - name: shop
                image: shop:1
