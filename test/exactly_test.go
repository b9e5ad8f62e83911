package test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func TestExactlyRemovesOthersAdditionsBelowItsPaths(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		path string
		drift
	}{
		"a key":                        {"data", drift{aConfigMap, ``, `{data: {theirs: x}}`, "{.data}", `{"value":"ours"}`}},
		"a key of a map that is unset": {"data", drift{aConfigMap, `{data: null}`, `{data: {theirs: x}}`, "{.data}", ""}},
		"a Secret's key":               {"data", drift{aSecret, ``, `{stringData: {theirs: x}}`, "{.data}", `{"value":"b3Vycw=="}`}},
		"a variable, but not the argument beside it": {"spec.template.spec.containers.env", drift{
			aDeployment, inContainer(literalEnv), inContainer(`args: [kept], env: [{name: A, value: literal}, {name: B, value: theirs}]`),
			"{" + containerPath + ".env[*].name} {" + containerPath + ".args}", `A ["kept"]`,
		}},
		"a container, but not the server's defaults": {"spec.template", drift{
			aDeployment, ``, inPod(`containers: [{name: main, image: app}, {name: sidecar, image: theirs}]`),
			"{" + podPath + ".containers[*].name} {" + podPath + ".dnsPolicy}", "main ClusterFirst",
		}},
		"a port, but not the allocated address": {"spec", drift{
			aService, `{spec: {ports: [{name: http, port: 80}]}}`, `{spec: {ports: [{name: http, port: 80}, {name: theirs, port: 90}]}}`,
			"{.spec.ports[*].name}", "http",
		}},
		"an annotation, but not the runtime's own": {"metadata.annotations", drift{
			aConfigMap, `{metadata: {annotations: {ours: x}}}`, `{metadata: {annotations: {theirs: x}}}`,
			"{.metadata.annotations['ours', 'theirs']}", "x",
		}},
		"a true in place of a zero": {"spec.template.spec.hostNetwork", drift{
			aDeployment, ``, inPod(`hostNetwork: true`), "{" + podPath + ".hostNetwork}", "",
		}},
	} {
		t.Run(name, func(t *testing.T) { c.isRepaired(newEnv(t), settle.Exactly(c.path)) })
	}
}

func TestExactlyAssertsAZeroAgainstADefault(t *testing.T) {
	e := newEnv(t)
	child := lamp(e, LampSpec{})
	staysQuiet(e, settled(e, intending(ensureOptions{settle.Exactly("spec.lit")}, child), installLamps(e)))
	e.OK(holds(e, child, "{.spec.lit} {.spec.bulbs}", "false 1"))
}

func TestExactlyRemovesWhatWasAddedBeforeItWasAskedFor(t *testing.T) {
	e := newEnv(t)
	child := specimen(e, aConfigMap)
	o := settled(e, intending(nil, child))
	edit(e, child, `{data: {theirs: x}}`)
	staysQuiet(e, restarted(e, o, intending(ensureOptions{settle.Exactly("binaryData", "data")}, child)))
	e.OK(holds(e, child, "{.data}", `{"value":"ours"}`))
}

func TestExactlyDoesNotFightAdmission(t *testing.T) {
	e := newEnv(t)
	e.mutateDeployments()
	child := specimen(e, aDeployment)
	controller := intending(ensureOptions{settle.Exactly("spec.template")}, child)
	o := settled(e, controller)
	staysQuiet(e, o)
	o = restarted(e, o, controller)
	e.OK(errors.Join(
		harness.Equal("writes after a restart", fmt.Sprint(storedWrites(o, "deployments")), "[]"),
		holds(e, child, "{"+containerPath+".image}", "mirror/app"),
	))
}

func TestExactlyRefusesAMalformedPath(t *testing.T) {
	e := newEnv(t)
	paths := map[string]string{"gap": "spec..replicas", "index": "spec.template.spec.containers[0].env"}
	child := specimen(e, aDeployment)
	e.operator().widgets(settle.Controller[*Widget]{
		Owns: []settle.Object{child},
		Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			return p.Ensure(ctx, afresh(child), settle.Exactly(paths[w.Name]))
		},
	}).start()
	for name, path := range paths {
		e.widget(name, WidgetSpec{})
		harness.Await(e, e.Key(name), func(w *Widget) error { return harness.Says(w.Status.Conditions, "Exactly", path) })
	}
	awaitDeleted(e, child)
}
