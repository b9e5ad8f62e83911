- name: Keep the Deployment and its settings
  kubernetes.core.k8s:
    namespace: "{{ ansible_operator_meta.namespace }}"
    definition:
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: settings}
      data:
        greeting: "{{ greeting_text }}"
        unconverted: "{{ _ansible_example_com_app.spec.greetingText }}"
        digits: "{{ digits }}"
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: app}
      spec:
        selector: {matchLabels: {app: app}}
        template:
          metadata: {labels: {app: app}}
          spec: {containers: [{name: app, image: "{{ image }}"}]}
- operator_sdk.util.k8s_status:
    api_version: ansible.example.com/v1
    kind: App
    name: "{{ ansible_operator_meta.name }}"
    namespace: "{{ ansible_operator_meta.namespace }}"
    status: {port: 8080}
    conditions: [{type: Served, status: true, reason: Listening}]
- operator_sdk.util.osdk_metric: {name: app_runs_total, description: Runs of the role, counter: {increment: true}}
