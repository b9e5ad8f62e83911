package test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
)

func TestLastOfARepeatedVariableWins(t *testing.T) {
	t.Parallel()
	repeated := inContainer(`env: [{name: LEVEL, value: info}, {name: OTHER, value: x}, {name: LEVEL, value: debug}]`)
	level := "{" + containerPath + `.env[?(@.name=="LEVEL")]}`
	for name, intent := range map[string]func(*env) settle.Object{
		"typed":        func(e *env) settle.Object { return specimen(e, aDeployment, repeated) },
		"unstructured": func(e *env) settle.Object { return untyped(e, aDeployment, repeated) },
		"after one from a ConfigMap": func(e *env) settle.Object {
			return specimen(e, aDeployment, inContainer(`env: [{name: LEVEL, valueFrom: {configMapKeyRef: {name: c, key: k}}}, {name: LEVEL, value: debug}]`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			child := intent(e)
			o := settled(e, intending(nil, child, specimen(e, aDeployment, inContainer(`env: [{name: LEVEL, value: info}]`))))
			e.OK(holds(e, child, level, `{"name":"LEVEL","value":"debug"}`))
			staysQuiet(e, o)
			resize(e, 1)
			e.awaitReady("w")
			e.OK(holds(e, child, level, `{"name":"LEVEL","value":"info"}`))
		})
	}
}

func TestNullInAManifestIsUnset(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ manifest, template, want string }{
		"annotations": {"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  annotations:\ndata: {value: ours}", "{.data.value}", "ours"},
		"one label, at cluster scope": {
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAMESPACE, labels: {app: a, tier: null}}}`,
			"{.metadata.labels['app', 'tier']}", "a",
		},
		"one key": {`{apiVersion: v1, kind: ConfigMap, data: {value: ours, unset: null}}`, "{.data}", `{"value":"ours"}`},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			child := untyped(e, c.manifest)
			staysQuiet(e, settled(e, intending(nil, child)))
			e.OK(holds(e, child, c.template, c.want))
		})
	}
}

func TestInvalidIntentStallsAndNamesTheField(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		child, change, field string
		elsewhere            bool
	}{
		"a number as a label, elsewhere":     {aConfigMap, `{metadata: {labels: {app: a, version: 1.2}}}`, "version", true},
		"a number as a label":                {aConfigMap, `{metadata: {labels: {app: a, version: 1.2}}}`, "version", false},
		"a bool as an annotation, elsewhere": {aConfigMap, `{metadata: {annotations: {scrape: true}}}`, "scrape", true},
		"a port out of range":                {aService, `{spec: {ports: [{port: 70000}]}}`, "spec.ports[0].port", false},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			child := untyped(e, c.child, c.change)
			var changes []func(*settle.Options)
			if c.elsewhere {
				child.SetNamespace(e.NewNamespace())
				changes = append(changes, alsoCaching(child.GetNamespace()))
			}
			e.operator(changes...).widgets(intending(nil, child)).start()
			e.widget("w", WidgetSpec{})
			e.awaitCondition("w", "Stalled", metav1.ConditionTrue, "Invalid", c.field)
			awaitDeleted(e, child)
		})
	}
}
