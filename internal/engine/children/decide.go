package children

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
)

// A claim is how an existing object stands to the owner that ensures it.
type claim uint8

const (
	claimOwn         claim = iota
	claimReclaim           // it was made for an earlier object of the owner's name
	claimAdopt             // it is nobody's
	claimAdoptIfGone       // it was made for another owner, and no garbage collector clears up after that one
	claimNotOwned
	claimOwnedByAnother
)

type claimFacts struct {
	tied       bool // a controller reference or a marker names some owner
	referenced bool // that is a reference
	sameUID    bool // it names this very owner
	sameName   bool // it names the owner's kind, namespace and name
	namesake   bool // it is in another cluster, and its marker names another object of that kind, namespace and name

	madeForOwner   bool // a stamp, or the trace of a stripped reference, says that it was made for the owner's name
	madeForAnother bool

	adopt            bool
	ownerTerminating bool
}

func decideClaim(f claimFacts) claim {
	switch {
	case f.sameUID:
		return claimOwn
	case f.sameName && (f.madeForOwner || !f.referenced): // two objects cannot have one name, so the former has gone
		return claimReclaim
	case f.referenced, f.tied && !f.adopt:
		return claimOwnedByAnother
	case !f.tied && f.madeForOwner && !f.ownerTerminating: // a terminating owner's untied children are its orphans
		return claimReclaim
	case !f.adopt:
		return claimNotOwned
	case f.namesake:
		return claimAdopt
	case f.tied, f.madeForAnother:
		return claimAdoptIfGone
	}
	return claimAdopt
}

// An update is the next step for a child that exists.
type update uint8

const (
	updateSkip  update = iota
	updateApply        // send the intent
	updateProbe        // ask what sending it would do
	updateClear        // make the change with a patch, which can also remove what an apply would leave
)

type updateFacts struct {
	stamped  bool // the child's hash and stamp are this intent's
	applied  bool // managedFields shows the controller's apply
	settled  bool // nothing differs, beyond what an earlier reply showed to be the server's doing
	drifted  bool // somebody else is known to have changed a field
	unwanted bool // there are fields to remove
	disown   bool // an apply would remove a field that is to stay
	blind    bool // something differs, and managedFields is empty, so that an apply would remove nothing
}

func decideUpdate(f updateFacts) update {
	switch {
	case f.disown:
		return updateClear
	case f.stamped && f.settled:
		return updateSkip
	case f.blind:
		return updateClear
	case f.unwanted:
		return updateProbe
	case !f.stamped, !f.applied, f.drifted:
		return updateApply
	}
	return updateProbe
}

// probeFacts are what a dry run of the apply showed.
type probeFacts struct {
	invalid  bool // it would fail validation, perhaps because of a leftover
	lingers  bool // an unwanted field would stay, or might
	loses    bool // a field that is to stay would go
	sameAsIs bool // it would change nothing
}

func decideAfterProbe(f probeFacts) update {
	switch {
	case f.invalid, f.lingers, f.loses:
		return updateClear
	case f.sameAsIs:
		return updateSkip
	}
	return updateApply
}

// An occasion is why a child might be deleted.
type occasion uint8

const (
	pruned    occasion = iota // a pass did not ask for it
	collected                 // its owner is going, and the garbage collector cannot reach it
	replaced                  // a field of it that cannot change has to
)

// A removal is what becomes of such a child.
type removal uint8

const (
	removalNone     removal = iota // it is no business of this controller's, or is wanted
	removalWithheld                // it stays, for a reason that the user may want to know
	removalWithdraw                // this controller's fields go, and another's stay
	removalRelease                 // it stays whole, and is no longer this owner's
	removalDelete
)

type removalFacts struct {
	occasion occasion
	kind     schema.GroupKind

	tied        bool // it is this owner's
	made        bool // this controller ensured it
	terminating bool

	wanted    bool      // the pass ensured or fetched it
	certainty certainty // of the pass, about what it wanted

	shared   bool // another controller ensures it too
	coOwned  bool // somebody else has given it a further owner
	retained bool
	orphaned bool // the owner was deleted with orphan propagation
}

// decideRemoval decides every deletion that the runtime makes.
func decideRemoval(f removalFacts) (_ removal, why string) {
	switch {
	case !f.tied, !f.made, f.terminating, f.occasion == pruned && f.wanted:
		return removalNone, ""
	case f.retained && f.occasion != replaced:
		return removalNone, ""
	case f.retained:
		return removalWithheld, "it is retained"
	case f.orphaned:
		return removalWithheld, "its owner was deleted with orphan propagation"
	case f.occasion == pruned && !f.certainty.covers(f.kind):
		return removalWithheld, "the pass did not succeed, and so may have left it out by accident"
	case f.occasion == replaced && isIrreplaceable(f.kind):
		return removalWithheld, "deleting a " + f.kind.Kind + " loses what it holds"
	case f.occasion == replaced && (f.shared || f.coOwned):
		return removalWithheld, "another controller or owner wants it too"
	case f.shared:
		return removalWithdraw, ""
	case f.coOwned:
		return removalRelease, ""
	}
	return removalDelete, ""
}

// isIrreplaceable reports whether a new object of kind would lack what the old one held.
func isIrreplaceable(kind schema.GroupKind) bool {
	return kind.Group == "snapshot.storage.k8s.io" && kind.Kind != "VolumeSnapshotClass" || slices.Contains([]schema.GroupKind{
		{Kind: "PersistentVolumeClaim"}, {Kind: "PersistentVolume"}, {Kind: "Namespace"}, {Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"},
	}, kind)
}

// mayHoldData reports whether deleting an object of kind by mistake could cost more than an outage.
// Nothing is known of custom kinds, which may stand for a database or a bucket.
func mayHoldData(kind schema.GroupKind) bool {
	return isIrreplaceable(kind) || !isBuiltIn(kind) || kind == schema.GroupKind{Kind: "Secret"} || kind == statefulSets
}

// A certainty is how far a pass's result shows that it named every child that it wants.
type certainty struct {
	full bool
	// Short of that, it covers children that hold no data: all of them, or those of some kinds.
	stateless bool
	kinds     []schema.GroupKind
}

func (c certainty) covers(kind schema.GroupKind) bool {
	return c.full || !mayHoldData(kind) && (c.stateless || slices.Contains(c.kinds, kind))
}

// passFacts say how far a pass that asked for pruning got, as one site sees it.
type passFacts struct {
	result error
	missed bool // it found something absent, and did not go on to make it

	target    owner.Target
	visited   bool // it called In for the site, or the site is at home
	asked     bool // it called Prune on the pass that In returned for the site
	elsewhere bool // it failed to reach or read another site
}

// decideCertainty judges a pass for one site.
//
// An error that is joined with others may come from a step that returned early, before it
// had ensured all of its children. So may any error after a miss. And a loop over
// clusters may have ended before it came to this one.
func decideCertainty(f passFacts) certainty {
	parts, joined := outcome.Split(f.result)
	c := certainty{full: !joined && (!f.elsewhere || !f.visited), stateless: true}
	switch {
	case f.elsewhere && f.target == owner.Target{}: // its children may follow from what could not be read
		return certainty{}
	case f.result == nil:
		return c
	case !f.visited:
		return certainty{}
	}
	for _, err := range parts {
		state := outcome.StateOf(err)
		failure, fromEnsure := errors.AsType[*ensureError](err)
		unreached, fromIn := errors.AsType[*visitError](err)
		switch {
		case f.missed:
			return certainty{}
		case f.asked && (fromEnsure && failure.target != f.target || fromIn && unreached.target != f.target):
			c.full = false
		case fromEnsure && failure.target == f.target && (state == outcome.Progressing || state == outcome.Blocked || state == outcome.Stalled):
			// A loop over children of one kind goes on past a refusal.
			c.full, c.stateless, c.kinds = false, false, append(c.kinds, failure.kind.GroupKind())
		case state != outcome.Progressing || fromIn:
			return certainty{}
		}
	}
	return c
}

// A podFate is what happens to the Pods of a StatefulSet that is replaced.
type podFate uint8

const (
	podsRestart podFate = iota
	podsStay            // the new StatefulSet adopts them, and their claims
	podsLoseClaims
)

type statefulSetFacts struct {
	selectsPods   bool // the new selector matches the old Pods
	fitsPods      bool // its service and the names of its claims are the same
	deletesClaims bool // whenDeleted is Delete
	// scalesClaimsAway says that the new one would start with one replica, and delete the others' claims.
	scalesClaimsAway bool
}

func decidePods(f statefulSetFacts) podFate {
	switch {
	case f.scalesClaimsAway, f.deletesClaims && !f.selectsPods:
		return podsLoseClaims
	case f.selectsPods && (f.fitsPods || f.deletesClaims):
		return podsStay
	}
	return podsRestart
}
