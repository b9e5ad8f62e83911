package simulator_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

type object = map[string]any

// dice makes the choices. None depends on a reply, so a seed means the same on both servers.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// some keeps about half of the fields.
func (d dice) some(fields object) object {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if d.oneIn(2) {
			delete(fields, name)
		}
	}
	return fields
}

// A subject is a resource to make random requests about.
type subject struct {
	apiVersions  []string
	kind, plural string
	subresources []string
	selector     string // by field
	// content returns an object's fields other than metadata. It spells out
	// every default and breaks no rule that only the real server knows.
	content func(dice) object
}

func (s subject) isCustom() bool { return strings.HasPrefix(s.apiVersions[0], "example.com/") }

func subjects() []subject {
	text := func(d dice) string { return pick(d, "eA==", "eQ==") }
	custom := func(d dice) object {
		spec := d.some(object{
			"replicas": pick(d, 0, 1, 2, 2, 3, 3, 9),
			"colour":   pick[any](d, "red", "red", "red", "green", "green", "blue", "mauve", nil),
			"floor":    d.IntN(3),
			"tags":     pick(d, []string{}, []string{"x"}, []string{"y", "x"}),
			"extra":    d.some(object{"n": pick(d, 1, 1.5), "deep": object{"x": text(d)}}),
			"ports":    []object{{"name": pick(d, "a", "b", "c")}, {"name": pick(d, "c", "d", "e"), "number": d.IntN(2)}},
		})
		if d.oneIn(10) {
			spec["undeclared"] = true
		}
		return object{"spec": spec, "status": d.some(object{"replicas": d.IntN(3), "phase": pick(d, "Up", "Up", "Down", "Too long")})}
	}
	podSpec := func(d dice) object {
		return object{
			"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
			"securityContext": object{}, "terminationGracePeriodSeconds": 30,
			"containers": []object{{
				"name": "main", "image": pick(d, "app:1", "app:2"), "imagePullPolicy": "Never",
				"terminationMessagePath": "/log", "terminationMessagePolicy": "File",
			}},
		}
	}
	return []subject{
		{apiVersions: []string{"example.com/v1", "example.com/v1", "example.com/v2"}, kind: "Widget", plural: "widgets",
			subresources: []string{"status", "scale"}, selector: "spec.colour=red", content: custom},
		{apiVersions: []string{"example.com/v1"}, kind: "Gadget", plural: "gadgets", content: custom},
		{apiVersions: []string{"v1"}, kind: "ConfigMap", plural: "configmaps", content: func(d dice) object {
			content := object{"data": d.some(object{"x": text(d), "y": text(d)})}
			if d.oneIn(15) {
				content[pick(d, "immutable", "undeclared")] = true
			}
			return content
		}},
		{apiVersions: []string{"v1"}, kind: "Secret", plural: "secrets", selector: "type=Opaque", content: func(d dice) object {
			return d.some(object{"data": d.some(object{"x": text(d), "y": text(d)}), "stringData": object{pick(d, "y", "z"): text(d)}})
		}},
		{apiVersions: []string{"coordination.k8s.io/v1"}, kind: "Lease", plural: "leases", content: func(d dice) object {
			return object{"spec": d.some(object{"holderIdentity": text(d), "leaseTransitions": d.IntN(2)})}
		}},
		{apiVersions: []string{"rbac.authorization.k8s.io/v1"}, kind: "Role", plural: "roles", content: func(d dice) object {
			return d.some(object{"rules": []object{{"apiGroups": []string{""}, "resources": []string{"pods"}, "verbs": []string{pick(d, "get", "list")}}}})
		}},
		{apiVersions: []string{"apps/v1"}, kind: "Deployment", plural: "deployments", subresources: []string{"status", "scale"}, content: func(d dice) object {
			labels := object{"app": "x"}
			return object{"status": d.some(object{"replicas": d.IntN(3), "observedGeneration": d.IntN(3)}), "spec": object{
				"replicas": d.IntN(3), "progressDeadlineSeconds": 600, "revisionHistoryLimit": 10, "strategy": object{"type": "Recreate"},
				"selector": object{"matchLabels": labels},
				"template": object{"metadata": object{"labels": labels}, "spec": podSpec(d)},
			}}
		}},
	}
}

func (d dice) metadata(name string) object {
	metadata := d.some(object{
		"labels":      d.some(object{"tier": pick(d, "gold", "gold", "tin"), "zone": "a"}),
		"annotations": object{"note": pick(d, "x", "y")},
		"finalizers":  pick(d, []string{}, []string{}, []string{"example.com/a"}, []string{"example.com/b", "example.com/a"}),
	})
	if d.oneIn(30) {
		metadata["labels"] = object{"not a name": "x"}
	}
	metadata["name"] = name
	return metadata
}
