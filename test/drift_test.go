package test

import (
	"errors"
	"fmt"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// A drift is somebody's edit to a child, and what a JSONPath template prints once that is repaired.
type drift struct {
	child, intent, edit string
	template, want      string
}

// isRepaired checks that the drift is undone in place, and that a label which came with it stays.
func (d drift) isRepaired(e *env, opts ...settle.EnsureOption) {
	child := specimen(e, d.child, d.intent)
	o := settled(e, intending(opts, child))
	original := current(e, child)
	edit(e, child, `{metadata: {labels: {theirs: kept}}}`)
	edit(e, child, d.edit)
	e.Eventually(func() error { return holds(e, child, d.template, d.want) })
	staysQuiet(e, o)
	e.OK(errors.Join(survive(e, original), holds(e, child, d.template, d.want), holds(e, child, "{.metadata.labels.theirs}", "kept")))
}

const (
	literalEnv = `env: [{name: A, value: literal}]`
	derivedEnv = `env: [{name: A, valueFrom: {configMapKeyRef: {name: c, key: k}}}]`
	execProbe  = `readinessProbe: {exec: {command: [check]}}`
	tcpProbe   = `readinessProbe: {tcpSocket: {port: 80}}`
)

func TestDriftThatClashesWithTheIntentIsRepairedInPlace(t *testing.T) {
	port := drift{aService, ``, `{spec: {ports: [{port: 81}]}}`, "{.spec.ports[*].port}", "80"}
	t.Run("a Service's port, under Replace", func(t *testing.T) { port.isRepaired(newEnv(t), settle.Replace()) })
	for name, d := range map[string]drift{
		"a Service's port": port,
		"a Service's named port": {
			aService, `{spec: {ports: [{name: http, port: 80}]}}`, `{spec: {ports: [{name: http, port: 81}, {name: theirs, port: 90}]}}`,
			`{.spec.ports[?(@.name=="http")].port} {.spec.ports[?(@.name=="theirs")].port}`, "80 90",
		},
		"valueFrom becomes value": {
			aDeployment, inContainer(derivedEnv), inContainer(literalEnv),
			"{" + containerPath + ".env}", `[{"name":"A","valueFrom":{"configMapKeyRef":{"key":"k","name":"c"}}}]`,
		},
		"value becomes valueFrom": {
			aDeployment, inContainer(literalEnv), inContainer(derivedEnv),
			"{" + containerPath + ".env}", `[{"name":"A","value":"literal"}]`,
		},
		"a probe's handler": {
			aDeployment, inContainer(tcpProbe), inContainer(execProbe),
			"{" + containerPath + ".readinessProbe['exec', 'tcpSocket']}", `{"port":80}`,
		},
		"a volume's source": {
			aDeployment, inPod(`volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]`), inPod(`volumes: [{name: v, emptyDir: {}}]`),
			"{" + podPath + ".volumes}", `[{"name":"v","persistentVolumeClaim":{"claimName":"c"}}]`,
		},
		"the strategy": {
			aDeployment, `{spec: {strategy: {type: Recreate}}}`, `{spec: {strategy: {type: RollingUpdate}}}`,
			"{.spec.strategy}", `{"type":"Recreate"}`,
		},
		"a disruption budget's bound": {
			`{apiVersion: policy/v1, kind: PodDisruptionBudget}`, `{spec: {minAvailable: 1}}`, `{spec: {minAvailable: null, maxUnavailable: 2}}`,
			"{.spec}", `{"minAvailable":1}`,
		},
	} {
		t.Run(name, func(t *testing.T) { d.isRepaired(newEnv(t)) })
	}
}

func TestListItemsReturnToTheIntentsOrder(t *testing.T) {
	t.Parallel()
	const first, second = `{name: first, image: app}`, `{name: second, image: app}`
	for name, d := range map[string]drift{
		"init containers": {
			aDeployment, inPod(`initContainers: [` + first + `, ` + second + `]`), inPod(`initContainers: [` + second + `, ` + first + `]`),
			"{" + podPath + ".initContainers[*].name}", "first second",
		},
		"variables that refer to each other, around another's": {
			aDeployment, inContainer(`env: [{name: A, value: a}, {name: B, value: $(A)}]`), inContainer(`env: [{name: B, value: $(A)}, {name: C, value: theirs}, {name: A, value: a}]`),
			"{" + containerPath + `.env[?(@.name!="C")].name} {` + containerPath + `.env[?(@.name=="C")].value}`, "A B theirs",
		},
	} {
		t.Run(name, func(t *testing.T) { d.isRepaired(newEnv(t)) })
	}
}

func TestEmptyAtomicListIsAsserted(t *testing.T) {
	t.Parallel()
	for name, d := range map[string]drift{
		"ingress":     {aNetworkPolicy, `{spec: {ingress: []}}`, `{spec: {ingress: [{}]}}`, "{.spec.ingress}", ""},
		"egress":      {aNetworkPolicy, `{spec: {egress: []}}`, `{spec: {egress: [{}]}}`, "{.spec.egress}", ""},
		"tolerations": {aDeployment, inPod(`tolerations: []`), inPod(`tolerations: [{operator: Exists}]`), "{" + podPath + ".tolerations}", ""},

		"but not a nil one":          {aNetworkPolicy, ``, `{spec: {ingress: [{}]}}`, "{.spec.ingress}", "[{}]"},
		"nor one that merges by key": {aDeployment, inContainer(`env: []`), inContainer(literalEnv), "{" + containerPath + ".env[*].name}", "A"},
	} {
		t.Run(name, func(t *testing.T) { d.isRepaired(newEnv(t)) })
	}
}

// The server moves stringData into data after it has recorded who owns what, so managedFields shows no drift.
func TestSecretKeyOverwrittenThroughStringDataIsRepaired(t *testing.T) {
	t.Parallel()
	for name, down := range map[string]bool{"while the operator runs": false, "while it is down": true} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			child := specimen(e, aSecret)
			controller := intending(nil, child)
			o := settled(e, controller)
			if down {
				e.OK(o.Stop())
			}
			theirs := asJSON(e, `{apiVersion: v1, kind: Secret, metadata: {name: child}, stringData: {value: evil, theirs: kept}}`)
			e.OK(e.User.Patch(e.Context(), afresh(child), types.ApplyYAMLPatchType, theirs))
			if down {
				o = restarted(e, o, controller)
			}
			e.Eventually(func() error { return holds(e, child, "{.data}", `{"theirs":"a2VwdA==","value":"b3Vycw=="}`) }) // kept, ours
			staysQuiet(e, o)
		})
	}
}

func TestAggregatedRulesAreLeftToTheAggregator(t *testing.T) {
	e := newEnv(t)
	child := specimen(e, aClusterRole, `{aggregationRule: {clusterRoleSelectors: [{matchLabels: {aggregate: NAMESPACE}}]}, rules: []}`)
	controller := intending(nil, child)
	o := settled(e, controller)
	o.ClearLog()
	harness.Create(e, specimen(e, aClusterRole, `{metadata: {name: NAMESPACE-part, labels: {aggregate: NAMESPACE}}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`))
	e.Eventually(func() error {
		cached, err := settle.Get[*rbacv1.ClusterRole](e.Context(), o.Client(), settle.Key{Name: e.NS})
		return errors.Join(err, harness.Equal("has seen the rules", err == nil && len(cached.Rules)+len(storedWrites(o, "clusterroles")) > 0, true))
	})
	o.rerun("w")
	e.OK(harness.Equal("writes", fmt.Sprint(storedWrites(o, "clusterroles")), "[]"))

	o = restarted(e, o, controller)
	e.OK(harness.Equal("writes after a restart", fmt.Sprint(storedWrites(o, "clusterroles")), "[]"))
	staysQuiet(e, o)
	e.OK(holds(e, child, "{.rules[*].resources}", `["pods"]`))
}

func TestEgressRulesThatComeLaterTakeEffect(t *testing.T) {
	e := newEnv(t)
	const ingressOnly = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}, ingress: [{}]}}`
	policy := specimen(e, ingressOnly)
	o := settled(e, intending(nil, policy, specimen(e, ingressOnly, `{spec: {egress: [{ports: [{port: 53}]}]}}`)))
	for size, want := range []string{"Ingress", "Ingress Egress"} {
		resize(e, size)
		staysQuiet(e, o)
		e.OK(holds(e, policy, "{.spec.policyTypes[*]}", want))
	}
}
