package test

import (
	"errors"
	"testing"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func TestDroppedFieldGoesWhoeverWroteItFirst(t *testing.T) {
	t.Parallel()
	const (
		aRoleBinding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}}`
		subject      = `{subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: alice}]}`
		key          = `{data: {dropped: x}}`
	)
	for name, c := range map[string]struct {
		child, dropped string
		template, want string
	}{
		"a RoleBinding's one subject": {aRoleBinding, subject, "{.subjects}", ""},
		"a ConfigMap's key":           {aConfigMap, key, "{.data}", `{"value":"ours"}`},
		"a container's variable":      {aDeployment, inContainer(literalEnv), "{" + containerPath + ".env}", ""},
		"a field that has a default":  {aDeployment, `{spec: {revisionHistoryLimit: 3}}`, "{.spec.revisionHistoryLimit}", "10"},
	} {
		for _, history := range []string{"adopted", "managedFields reset", "applied by another too"} {
			t.Run(name+", "+history, func(t *testing.T) {
				e := newEnv(t)
				child := specimen(e, c.child, c.dropped)
				if history == "adopted" {
					harness.Create(e, afresh(child))
				}
				controller := intending(ensureOptions{settle.Adopt()}, child, specimen(e, c.child))
				o := settled(e, controller)
				switch history {
				case "managedFields reset":
					edit(e, child, `{metadata: {managedFields: [{}]}}`)
				case "applied by another too":
					e.OK(e.User.Apply(e.Context(), afresh(child)))
				}
				edit(e, child, `{metadata: {labels: {theirs: kept}}}`)
				o = restarted(e, o, controller) // so that only what is stored can tell
				original := current(e, child)

				resize(e, 1)
				e.awaitReady("w")
				e.OK(errors.Join(holds(e, child, c.template, c.want), holds(e, child, "{.metadata.labels.theirs}", "kept"), survive(e, original)))
				staysQuiet(e, o)
			})
		}
	}
}

func TestFieldDroppedWhileManagedFieldsAreLostGoes(t *testing.T) {
	e := newEnv(t)
	child := specimen(e, aConfigMap, `{data: {dropped: x}}`)
	controller := intending(nil, child, specimen(e, aConfigMap))
	o := settled(e, controller)
	e.OK(o.Stop())
	edit(e, child, `{metadata: {managedFields: [{}]}, data: {theirs: kept}}`)
	resize(e, 1)
	staysQuiet(e, restarted(e, o, controller))
	e.OK(holds(e, child, "{.data}", `{"theirs":"kept","value":"ours"}`))
}

// The server copies it to the deprecated serviceAccount, and back.
func TestDroppedServiceAccountNameGoes(t *testing.T) {
	e := newEnv(t)
	child := specimen(e, aDeployment, inPod(`serviceAccountName: powerful`))
	o := settled(e, intending(nil, child, specimen(e, aDeployment)))
	resize(e, 1)
	e.awaitReady("w")
	e.OK(holds(e, child, "{"+podPath+"['serviceAccountName', 'serviceAccount']}", ""))
	staysQuiet(e, o)
}

// The server keeps the old clusterIP for an update that names none.
func TestServiceThatStopsBeingHeadless(t *testing.T) {
	t.Parallel()
	run := func(e *env, opts ...settle.EnsureOption) (*operator, settle.Controller[*Widget], settle.Object) {
		child := specimen(e, aService, `{spec: {clusterIP: None}}`)
		controller := intending(opts, child, specimen(e, aService))
		o := settled(e, controller)
		original := current(e, child)
		resize(e, 1)
		return o, controller, original
	}
	t.Run("stalls", func(t *testing.T) {
		e := newEnv(t)
		o, controller, original := run(e)
		e.awaitCondition("w", "Stalled", metav1.ConditionTrue, "ImmutableField", "spec.clusterIP")
		o = restarted(e, o, controller)
		e.awaitCondition("w", "Stalled", metav1.ConditionTrue, "ImmutableField", "spec.clusterIP")
		resize(e, 0)
		staysQuiet(e, o)
		e.OK(survive(e, original))
	})
	t.Run("is replaced on request", func(t *testing.T) {
		e := newEnv(t)
		o, _, original := run(e, settle.Replace())
		staysQuiet(e, o)
		e.OK(harness.Equal("headless", printed(e, current(e, original), "{.spec.clusterIP}") == "None", false))
	})
}

func TestBoolThatGoesFromTrueToFalseStaysFalse(t *testing.T) {
	e := newEnv(t)
	lamps := installLamps(e)
	child := lamp(e, LampSpec{Lit: true})
	controller := intending(nil, child, lamp(e, LampSpec{}), lamp(e, LampSpec{Color: "red"}))
	o := settled(e, controller, lamps)
	resize(e, 1)
	e.awaitReady("w")
	e.OK(holds(e, child, "{.spec.lit}", "false"))

	o = restarted(e, o, controller, lamps)
	resize(e, 2)
	staysQuiet(e, o)
	e.OK(holds(e, child, "{.spec.lit} {.spec.color}", "false red"))

	e.Patch(current(e, child), `{"spec":{"lit":true}}`)
	e.Eventually(func() error { return holds(e, child, "{.spec.lit}", "false") })
	resize(e, 0)
	e.awaitReady("w")
	e.OK(holds(e, child, "{.spec.lit}", "true"))
}

func TestReplicasStayWhenTheyAreLeftToAnAutoscaler(t *testing.T) {
	t.Parallel()
	const aLamp = `{apiVersion: lighting.example.com/v1, kind: Lamp, spec: {color: red}}`
	for name, c := range map[string]struct{ child, field string }{
		"a Deployment":  {aDeployment, "replicas"},
		"a StatefulSet": {aStatefulSet, "replicas"},
		"a custom kind": {aLamp, "bulbs"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			if c.child == aLamp {
				installLamps(e)
			}
			child, count := specimen(e, c.child, `{spec: {`+c.field+`: 10}}`), "{.spec."+c.field+"}"
			o := settled(e, intending(nil, child, specimen(e, c.child), specimen(e, c.child, `{metadata: {labels: {later: change}}}`)))
			for _, size := range []int{1, 2} {
				resize(e, size)
				staysQuiet(e, o)
				e.OK(holds(e, child, count, "10"))
			}

			e.Patch(&autoscalingv1.Scale{}, `{"spec":{"replicas":4}}`, settle.Subresource(child, "scale"))
			catchUp(e, o, child)
			e.OK(holds(e, child, count, "4"))
		})
	}
}
