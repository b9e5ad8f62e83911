package scaffold

import (
	"cmp"
	"path"
	"strings"
)

const (
	roleDefaults = `# A field of the spec goes over the variable of its name.
greeting: Hello
`
	roleTasks = `# These run again whenever the object, or something that they read, changes.
- name: Keep the greeting in a ConfigMap
  kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: "{{ ansible_operator_meta.name }}"
        namespace: "{{ ansible_operator_meta.namespace }}"
      data:
        greeting: "{{ greeting }}"
`
)

// InitRole plans a project whose kind is reconciled by a new Ansible role.
func InitRole(opts WatchesOptions) (*Plan, error) {
	name := strings.ToLower(opts.Kind)
	opts.Name, opts.Group = cmp.Or(opts.Name, name+"-operator"), cmp.Or(opts.Group, "ansible")
	dir := path.Join("roles", name)
	p, err := initWatches(opts, "role", dir)
	if err != nil {
		return nil, err
	}
	p.createText(path.Join(dir, "defaults/main.yml"), []byte(roleDefaults))
	p.createText(path.Join(dir, "tasks/main.yml"), []byte(roleTasks))
	return p.done()
}
