# Objects that differ in the fields that a selector can name.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: boxes.selectable.example.com}
spec:
  group: selectable.example.com
  scope: Namespaced
  names: {kind: Box, plural: boxes}
  versions:
    - name: v1
      served: true
      storage: true
      selectableFields: [{jsonPath: .spec.colour}, {jsonPath: .spec.size}, {jsonPath: .spec.open}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties: {colour: {type: string}, size: {type: integer}, open: {type: boolean}, hidden: {type: string}}
---
{apiVersion: selectable.example.com/v1, kind: Box, metadata: {name: a}, spec: {colour: red, size: 10000000000, open: false, hidden: a}}
---
{apiVersion: selectable.example.com/v1, kind: Box, metadata: {name: b}, spec: {size: 0, open: true}}
---
{apiVersion: selectable.example.com/v1, kind: Box, metadata: {name: c}}
---
apiVersion: v1
kind: Pod
metadata: {name: a}
spec: {nodeName: x, hostNetwork: true, restartPolicy: Never, containers: [{name: a, image: a}]}
status: {phase: Running, podIP: 192.0.2.1}
---
{apiVersion: v1, kind: Pod, metadata: {name: b}, spec: {hostname: h, containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: cordoned}, spec: {unschedulable: true}}
---
{apiVersion: v1, kind: Node, metadata: {name: open}}
---
{apiVersion: v1, kind: Secret, metadata: {name: a}, type: example.com/a}
---
{apiVersion: v1, kind: Secret, metadata: {name: b}}
---
{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: None}}
---
{apiVersion: v1, kind: Service, metadata: {name: b}, spec: {type: ExternalName, externalName: example.com}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: a}
spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}
status: {replicas: 2}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: b}
spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}
---
{apiVersion: v1, kind: Event, metadata: {name: a}, involvedObject: {name: a}, reason: "a,b", source: {component: component}, type: Normal}
---
{apiVersion: v1, kind: Event, metadata: {name: b}, involvedObject: {name: b}, reportingComponent: controller}
---
apiVersion: batch/v1
kind: Job
metadata: {name: a}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}
status: {succeeded: 1}
---
apiVersion: batch/v1
kind: Job
metadata: {name: b}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}
