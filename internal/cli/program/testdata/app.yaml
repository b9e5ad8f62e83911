{apiVersion: example.com/v1, kind: App, metadata: {name: shop}}
