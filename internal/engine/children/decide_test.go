package children

import (
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// eachCombination calls check once for each way to set the facts.
func eachCombination(facts []*bool, check func()) {
	for bits := range 1 << len(facts) {
		for i, fact := range facts {
			*fact = bits>>i&1 == 1
		}
		check()
	}
}

func TestNothingIsDeletedWithoutProof(t *testing.T) {
	var f removalFacts
	facts := []*bool{&f.tied, &f.made, &f.terminating, &f.wanted, &f.shared, &f.coOwned, &f.retained, &f.orphaned, &f.certainty.full, &f.certainty.stateless}
	for kind, holdsData := range map[schema.GroupKind]bool{
		{Kind: "ConfigMap"}: false, {Kind: "Secret"}: true, {Kind: "PersistentVolumeClaim"}: true, {Group: "example.com", Kind: "Bucket"}: true,
	} {
		for _, why := range []occasion{pruned, collected, replaced} {
			f.kind, f.occasion = kind, why
			eachCombination(facts, func() {
				ours := f.tied && f.made && !f.terminating
				kept := f.shared || f.coOwned || f.retained || f.orphaned
				knew := why != pruned || !f.wanted && (f.certainty.full || f.certainty.stateless && !holdsData)
				replaceable := why != replaced || kind.Kind != "PersistentVolumeClaim"
				decision, reason := decideRemoval(f)
				if want := ours && !kept && knew && replaceable; (decision == removalDelete) != want {
					t.Fatalf("%+v: the decision is %d, want a deletion: %v", f, decision, want)
				}
				if (decision == removalWithheld) != (reason != "") {
					t.Fatalf("%+v: the decision is %d, with the reason %q", f, decision, reason)
				}
			})
		}
	}
}

func TestAChildIsNeverTakenFromALivingOwner(t *testing.T) {
	var f claimFacts
	eachCombination([]*bool{&f.tied, &f.referenced, &f.madeForOwner, &f.madeForAnother, &f.adopt, &f.ownerTerminating}, func() {
		if decision := decideClaim(f); f.tied && decision <= claimAdopt || f.referenced && decision != claimOwnedByAnother {
			t.Errorf("%+v: the decision is %d", f, decision)
		}
	})
}

func TestWhatAPassResultLetsGo(t *testing.T) {
	configMaps, services, secrets := schema.GroupKind{Kind: "ConfigMap"}, schema.GroupKind{Kind: "Service"}, schema.GroupKind{Kind: "Secret"}
	waiting := outcome.Declare(outcome.Progressing, "Rolling", "rolling out")
	refused := &ensureError{kind: configMaps.WithVersion("v1"), err: outcome.Declare(outcome.Blocked, "NotOwned", "it exists")}
	for name, c := range map[string]struct {
		result                        error
		missed                        bool
		configMaps, services, secrets bool
	}{
		"success":                    {nil, false, true, true, true},
		"success despite a miss":     {nil, true, true, true, true},
		"waiting":                    {waiting, false, true, true, true},
		"waiting after a miss":       {waiting, true, false, false, false},
		"a step that is waiting":     {errors.Join(waiting, nil), false, true, true, false},
		"one child that was refused": {errors.Join(refused, nil), false, true, false, false},
		"a failure":                  {errors.New("it broke"), false, false, false, false},
		"a failure beside a wait":    {errors.Join(waiting, errors.New("it broke")), false, false, false, false},
	} {
		sure := decideCertainty(passFacts{result: c.result, missed: c.missed, visited: true})
		if got, want := [3]bool{sure.covers(configMaps), sure.covers(services), sure.covers(secrets)}, [3]bool{c.configMaps, c.services, c.secrets}; got != want {
			t.Errorf("%s: ConfigMaps, Services and Secrets may go: %v, want %v", name, got, want)
		}
	}
}
