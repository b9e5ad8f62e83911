apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {service: {namespace: gadget-system, name: hooks, path: /convert}}
  versions:
  - {name: v1, served: true, storage: true, schema: &any {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  - {name: v1beta1, served: true, storage: false, schema: *any}
  - {name: v1alpha1, served: true, storage: false, schema: *any}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: gadgets}
webhooks:
- name: default.gadgets.example.com
  clientConfig: {service: {namespace: gadget-system, name: hooks, path: /mutate-example-com-v1-gadget}}
  rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [gadgets], operations: [CREATE, UPDATE]}]
  sideEffects: None
  admissionReviewVersions: [v1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gadgets}
webhooks:
- name: somebody-elses.example.com
  clientConfig: {service: {namespace: gadget-system, name: other, path: /other}}
  sideEffects: None
  admissionReviewVersions: [v1]
- name: validate.gadgets.example.com
  clientConfig: {service: {namespace: gadget-system, name: hooks, path: /validate-example-com-v1-gadget}}
  rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [gadgets], operations: [CREATE, UPDATE, DELETE]}]
  sideEffects: None
  admissionReviewVersions: [v1]
- name: validate.secrets.example.com
  clientConfig: {service: {namespace: gadget-system, name: hooks, path: /validate--v1-secret}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]
  objectSelector: {matchLabels: {checked: "yes"}}
  sideEffects: None
  admissionReviewVersions: [v1]
- name: validate.namespaces.example.com
  clientConfig: {service: {namespace: gadget-system, name: hooks, path: /validate--v1-namespace}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [namespaces/status], operations: [UPDATE]}]
  sideEffects: None
  admissionReviewVersions: [v1]
