package scaffold

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Namespace is where samples and tests put their objects: one that the operator sees.
func (s kindData) Namespace() string {
	if len(s.Project.Namespaces) == 0 {
		return metav1.NamespaceDefault
	}
	return s.Project.Namespaces[0]
}

// InNamespace is the start of an ObjectMeta literal, for an object that cannot go in the default namespace.
func (s kindData) InNamespace() string {
	if len(s.Project.Namespaces) == 0 || !s.Namespaced {
		return ""
	}
	return fmt.Sprintf("Namespace: %q, ", s.Namespace())
}

// ScopeOption is the end of an Options literal, which keeps the operator within its Roles.
func (s kindData) ScopeOption() string {
	if len(s.Project.Namespaces) == 0 {
		return ""
	}
	return fmt.Sprintf(", Namespaces: %#v", s.Project.Namespaces)
}
