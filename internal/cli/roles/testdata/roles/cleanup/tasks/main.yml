- operator_sdk.util.k8s_event:
    name: farewell
    namespace: "{{ ansible_operator_meta.namespace }}"
    reason: Farewell
    message: "{{ farewell }}"
    involvedObject: {apiVersion: ansible.example.com/v1, kind: App, name: "{{ ansible_operator_meta.name }}", namespace: "{{ ansible_operator_meta.namespace }}"}
