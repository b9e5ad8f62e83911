package test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func TestReplaceNeverDeletesWhatHoldsData(t *testing.T) {
	t.Parallel()
	const (
		shrink  = `{spec: {resources: {requests: {storage: 1Gi}}}}`
		frozen  = `{apiVersion: v1, kind: ConfigMap, immutable: true, data: {value: old}}`
		aVolume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: NAMESPACE}, spec: {
			storageClassName: NAMESPACE, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: example.com, volumeHandle: old}}}`
		aCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.NAMESPACE.example.com}, spec: {
			group: NAMESPACE.example.com, scope: Namespaced, names: {kind: Thing, plural: things},
			versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
	)
	replace, retain := ensureOptions{settle.Replace()}, ensureOptions{settle.Replace(), settle.Retain()}
	for name, c := range map[string]struct {
		child, change string
		opts          ensureOptions
		field         string
	}{
		"a retained claim":     {aClaim, shrink, retain, "spec"},
		"a claim":              {aClaim, shrink, replace, "spec"},
		"a retained ConfigMap": {frozen, `{data: {value: new}}`, retain, "data"},
		"a volume":             {aVolume, `{spec: {csi: {volumeHandle: new}}}`, replace, "spec"},
		"a CRD":                {aCRD, `{spec: {scope: Cluster}}`, replace, "spec.scope"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			child := specimen(e, c.child)
			o := settled(e, intending(c.opts, child, specimen(e, c.child, c.change)))
			if c.child == aCRD { // whose scope can change until then
				e.Eventually(func() error { return holds(e, child, `{.status.conditions[?(@.type=="Established")].status}`, "True") })
			}
			original := current(e, child)

			resize(e, 1)
			catchUp(e, o, specimen(e, aWidget))
			e.OK(survive(e, original))
			e.awaitCondition("w", "Stalled", metav1.ConditionTrue, "ImmutableField", c.field)
			resize(e, 0)
			staysQuiet(e, o)
			e.OK(survive(e, original))
		})
	}
}

func TestReplacedStatefulSetKeepsItsPodsAndClaims(t *testing.T) {
	t.Parallel()
	claims := func(size string) string {
		return `{spec: {replicas: 2, podManagementPolicy: Parallel, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},
			volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: ` + size + `}}}}]}}`
	}
	for name, change := range map[string]string{
		"its claim template grows": claims("2Gi"),
		"its Service is renamed":   `{spec: {serviceName: other}}`,
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			set := specimen(e, aStatefulSet, claims("1Gi"))
			o := settled(e, intending(ensureOptions{settle.Replace()}, set, specimen(e, aStatefulSet, claims("1Gi"), change)))
			parts := []settle.Object{
				specimen(e, aPod, called("child-0")), specimen(e, aClaim, called("data-child-0")),
				specimen(e, aPod, called("child-1")), specimen(e, aClaim, called("data-child-1")),
			}
			awaitPartsOf := func(set settle.Object) {
				for _, part := range parts {
					e.Eventually(func() error { return holds(e, part, "{.metadata.ownerReferences[*].uid}", string(set.GetUID())) })
				}
			}
			former := current(e, set)
			awaitPartsOf(former)
			originals := currentOfEach(e, parts...)

			resize(e, 1)
			staysQuiet(e, o)
			successor := current(e, set)
			e.OK(harness.Equal("replaced", successor.GetUID() != former.GetUID(), true))
			awaitPartsOf(successor)
			e.OK(survive(e, originals...))
		})
	}
}

func TestReplaceIsNotStoppedByWhatTheChildItselfHolds(t *testing.T) {
	t.Parallel()
	for name, fixed := range map[string]string{
		"a node port":              `{spec: {ports: [{port: 80, nodePort: PORT}]}}`,
		"a health check node port": `{spec: {externalTrafficPolicy: Local, healthCheckNodePort: PORT}}`,
		"a node port and address":  `{spec: {clusterIP: ADDRESS, ports: [{port: 80, nodePort: PORT}]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			// Ports and addresses are the whole cluster's, so the server picks free ones.
			scout := harness.Create(e, specimen(e, aService, called("scout"), `{spec: {type: NodePort}}`).(*corev1.Service))
			e.Delete(scout)
			fixed := strings.NewReplacer("PORT", fmt.Sprint(scout.Spec.Ports[0].NodePort), "ADDRESS", scout.Spec.ClusterIP).Replace(fixed)
			balanced := func(class string) settle.Object {
				return specimen(e, aService, fixed, `{spec: {type: LoadBalancer, loadBalancerClass: example.com/`+class+`}}`)
			}
			child := balanced("old")
			o := settled(e, intending(ensureOptions{settle.Replace()}, child, balanced("new")))

			resize(e, 1)
			staysQuiet(e, o)
			e.OK(holds(e, child, "{.spec.loadBalancerClass}", "example.com/new"))
		})
	}
}

func TestReplaceKeepsAChildWhoseSuccessorWantsAnothersPort(t *testing.T) {
	e := newEnv(t)
	theirs := harness.Create(e, specimen(e, aService, called("theirs"), `{spec: {type: NodePort}}`).(*corev1.Service))
	child := specimen(e, aService, `{spec: {type: LoadBalancer, loadBalancerClass: example.com/old}}`)
	successor := specimen(e, aService, fmt.Sprintf(`{spec: {type: LoadBalancer, loadBalancerClass: example.com/new, ports: [{port: 80, nodePort: %d}]}}`, theirs.Spec.Ports[0].NodePort))
	o := settled(e, intending(ensureOptions{settle.Replace()}, child, successor))
	original := current(e, child)

	resize(e, 1)
	harness.Await(e, e.Key("w"), func(w *Widget) error { return harness.Says(w.Status.Conditions, "nodePort") })
	o.rerun("w")
	e.OK(survive(e, original))
}

func TestReplaceNeverDeletesWhatAnotherControllerEnsuresToo(t *testing.T) {
	e := newEnv(t)
	const frozen = `{apiVersion: v1, kind: ConfigMap, immutable: true}`
	child, theirs := specimen(e, frozen, `{data: {value: old}}`), specimen(e, frozen, `{metadata: {labels: {second: here}}}`)
	o := settled(e, intending(ensureOptions{settle.Replace()}, child, specimen(e, frozen, `{data: {value: new}}`)))
	other := e.operator(asProgram("other"))
	e.OK(settle.Register(other.Manager, settle.Controller[*Widget]{
		Name: "second", Owns: []settle.Object{theirs},
		Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error { return ensureEach(ctx, p, theirs) },
	}))
	other.start()
	e.Eventually(func() error { return holds(e, child, "{.metadata.labels.second}", "here") })
	original := current(e, child)

	resize(e, 1)
	catchUp(e, o, specimen(e, aWidget))
	e.OK(survive(e, original))
	e.awaitCondition("w", "Stalled", metav1.ConditionTrue, "ImmutableField", "data")
}

func TestReplacementKeepsItsReplicasThroughACrash(t *testing.T) {
	e := newEnv(t)
	const unscaled, relabelled = `{spec: {replicas: null}}`, `{spec: {selector: {matchLabels: {tier: new}}, template: {metadata: {labels: {tier: new}}}}}`
	child := specimen(e, aDeployment, unscaled)
	controller := intending(ensureOptions{settle.Replace()}, child, specimen(e, aDeployment, unscaled, relabelled))
	o := settled(e, controller)
	edit(e, child, `{spec: {replicas: 10}}`)
	catchUp(e, o, child)
	o.Always(faults.Match{Verb: "patch", Resource: "deployments", If: func(faults.Request) bool {
		_, err := lookUp(e, child)
		return err != nil
	}}, faults.Refuse())
	resize(e, 1)
	awaitDeleted(e, child)

	o = restarted(e, o, controller)
	staysQuiet(e, o)
	e.OK(holds(e, child, "{.spec.replicas} {.spec.selector.matchLabels.tier}", "10 new"))
}
