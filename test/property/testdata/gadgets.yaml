# A custom child with defaults, an immutable field, a one-of, and each sort of list.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gadgets.property.example.com
spec:
  group: property.example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: &subresources
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, properties: {replicas: {type: integer}}}
            spec:
              type: object
              required: [engine]
              properties:
                engine:
                  type: string
                  x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]
                replicas: {type: integer, default: 1}
                enabled: {type: boolean, default: true}
                mode: {type: string, default: auto}
                settings: {type: object, additionalProperties: {type: string}}
                args: {type: array, items: {type: string}}
                tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
                members:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      zone: {type: string}
                      weight: {type: integer, default: 1}
                storage:
                  type: object
                  x-kubernetes-validations: [{rule: has(self.disk) != has(self.bucket), message: needs one of disk and bucket}]
                  properties:
                    disk: &store
                      type: object
                      required: [name]
                      properties:
                        name: {type: string}
                        tier: {type: string, default: standard}
                    bucket: *store
    - name: v2
      served: true
      storage: false
      subresources: *subresources
      schema: *schema
