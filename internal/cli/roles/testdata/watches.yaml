- group: ansible.example.com
  version: v1
  kind: App
  role: app
  vars: {image: "registry.example.com/app:{{ 1 + 1 }}"}
  finalizer:
    name: ansible.example.com/cleanup
    role: cleanup
    vars: {farewell: Bye}
