package test

import (
	"errors"
	"testing"

	"github.com/settle-k8s/settle/test/harness"
)

func TestLegalChangeClearsTheLeftoverThatClashesWithIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		child, before  string
		theirs         string // what somebody adds in between
		after          string
		template, want string
	}{
		"a Deployment goes from the default strategy to Recreate": {
			child: aDeployment, after: `{spec: {strategy: {type: Recreate}}}`,
			template: "{.spec.strategy}", want: `{"type":"Recreate"}`,
		},
		"the same, with a new image": {
			child: aDeployment, after: `{spec: {strategy: {type: Recreate}, template: {spec: {containers: [{name: main, image: new}]}}}}`,
			template: "{.spec.strategy} {" + containerPath + ".image}", want: `{"type":"Recreate"} new`,
		},
		"a StatefulSet goes from the default strategy to OnDelete": {
			child: aStatefulSet, after: `{spec: {updateStrategy: {type: OnDelete}}}`,
			template: "{.spec.updateStrategy}", want: `{"type":"OnDelete"}`,
		},
		"a volume that defaulted to emptyDir gets a source": {
			child: aDeployment, before: inPod(`volumes: [{name: v}]`), after: inPod(`volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]`),
			template: "{" + podPath + ".volumes}", want: `[{"name":"v","persistentVolumeClaim":{"claimName":"c"}}]`,
		},
		"a probe takes the place of another's, whose variable stays": {
			child: aDeployment, theirs: inContainer(execProbe + ", " + literalEnv), after: inContainer(tcpProbe),
			template: "{" + containerPath + ".readinessProbe['exec', 'tcpSocket']} {" + containerPath + ".env[*].name}", want: `{"port":80} A`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			child := specimen(e, c.child, c.before)
			o := settled(e, intending(nil, child, specimen(e, c.child, c.after)))
			if c.theirs != "" {
				edit(e, child, c.theirs)
			}
			original := current(e, child)

			resize(e, 1)
			e.awaitReady("w")
			e.OK(errors.Join(holds(e, child, c.template, c.want), survive(e, original)))
			staysQuiet(e, o)
			e.OK(harness.Equal("generations that the change took", current(e, child).GetGeneration()-original.GetGeneration(), 1))
		})
	}
}
