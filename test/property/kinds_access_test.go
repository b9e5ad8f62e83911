package property

const (
	rbacV1 = "rbac.authorization.k8s.io/v1"

	readPods  = `{apiGroups: [""], resources: [pods], verbs: [get, list]}`
	editLease = `{apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [leader], verbs: [update]}`
)

func serviceAccount() kind {
	return kind{
		resource: resourceOf("v1", "ServiceAccount", "serviceaccounts"),
		knobs: []knob{
			maybe("", `automountServiceAccountToken: false`, `automountServiceAccountToken: true`),
			maybe("", `imagePullSecrets: [{name: registry}]`, `imagePullSecrets: [{name: mirror}, {name: registry}]`, `imagePullSecrets: []`),
			maybe("", `secrets: [{name: a}]`, `secrets: [{name: a}, {name: b}]`, `secrets: [{name: b}, {name: a}]`),
		},
		extras: []knob{oneOf("", `secrets: [{name: token}]`, `imagePullSecrets: [{name: injected}]`)},
	}
}

func rules(more string) knob {
	return oneOf("", ``, `rules: [`+readPods+`]`, `rules: [`+readPods+`, `+editLease+`]`, `rules: [`+editLease+`, `+readPods+`]`, more)
}

func role() kind {
	return kind{resource: resourceOf(rbacV1, "Role", "roles"), knobs: []knob{rules(`rules: []`)}}
}

func clusterRole() kind {
	return kind{
		resource:      resourceOf(rbacV1, "ClusterRole", "clusterroles"),
		clusterScoped: true,
		knobs:         []knob{rules(`aggregationRule: {clusterRoleSelectors: [{matchLabels: {example.com/aggregate: "true"}}]}`)},
	}
}

func subjects() knob {
	const alice, app = `{kind: User, name: alice}`, `{kind: ServiceAccount, name: app, namespace: shop}`
	return oneOf("", ``, `subjects: []`, `subjects: [`+alice+`]`, `subjects: [`+alice+`, `+app+`]`, `subjects: [`+app+`, `+alice+`]`)
}

func roleRef(options ...string) knob {
	for i := range options {
		options[i] += `, apiGroup: rbac.authorization.k8s.io`
	}
	return oneOf("roleRef", options...).immutable()
}

func roleBinding() kind {
	return kind{
		resource: resourceOf(rbacV1, "RoleBinding", "rolebindings"),
		knobs:    []knob{subjects(), roleRef(`kind: Role, name: reader`, `kind: ClusterRole, name: reader`)},
	}
}

func clusterRoleBinding() kind {
	return kind{
		resource:      resourceOf(rbacV1, "ClusterRoleBinding", "clusterrolebindings"),
		clusterScoped: true,
		knobs:         []knob{subjects(), roleRef(`kind: ClusterRole, name: reader`, `kind: ClusterRole, name: writer`)},
	}
}
