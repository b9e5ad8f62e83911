# A child kind with a default of true, and a scale subresource whose field is not named replicas.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: lamps.lighting.example.com
spec:
  group: lighting.example.com
  scope: Namespaced
  names: {kind: Lamp, plural: lamps}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.bulbs, statusReplicasPath: .status.bulbs}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                lit: {type: boolean, default: true}
                bulbs: {type: integer, default: 1}
                color: {type: string}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
