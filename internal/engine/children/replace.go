package children

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/patch"
)

var (
	statefulSets  = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	quotaExceeded = regexp.MustCompile(`exceeded quota: [^,]*, requested: (\S+), used:`)
)

// cannotChange deals with a change that the server refuses whatever is cleared. If it would
// accept the same intent as a new object, then a field is immutable. If not, the intent is invalid.
func (e *ensuring) cannotChange(ctx context.Context, c *change, why error) error {
	if e.Replace {
		return e.replace(ctx, c, why)
	}
	_, err := e.tryReplacement(ctx, c)
	switch {
	case validationCauses(err) != nil && validationCauses(why) != nil:
		return refusal(why)
	case err != nil && !isDenial(err):
		return refusal(err)
	case e.Once && runsToEnd(e.ref.Kind):
		return outcome.Declare(outcome.Progressing, "ChildRunning", "waiting for the run of an earlier intent to end; to stop it, delete it or pass Replace")
	}
	return immutable("%w", why)
}

func immutable(format string, args ...any) error {
	return outcome.Declare(outcome.Stalled, "ImmutableField", format, args...)
}

// tryReplacement returns the live child, and nil if the server would accept the intent in its place.
func (e *ensuring) tryReplacement(ctx context.Context, c *change) (*unstructured.Unstructured, error) {
	live, err := e.readVersion(ctx, c.live, cache.Read{})
	if err != nil {
		return nil, err
	}
	switch err = e.tryCreate(ctx, c.intent.Clone().Unstructured, live); {
	case err == nil:
		e.cluster.Cache.Doubt(e.ref.Kind, e.ref.Key)
		return nil, access.Stale(e.resource, e.ref.Key, "it was deleted")
	case apierrors.IsAlreadyExists(err) && !isDenial(err), e.onlyLacksItsOwnPlace(err): // either comes after all other checks
		return live, nil
	}
	return live, err
}

// onlyLacksItsOwnPlace reports whether a quota refused a second object of the kind, and nothing else.
func (e *ensuring) onlyLacksItsOwnPlace(err error) bool {
	if !apierrors.IsForbidden(err) {
		return false
	}
	match := quotaExceeded.FindStringSubmatch(err.Error())
	return match != nil && !slices.ContainsFunc(strings.Split(match[1], ","), func(request string) bool {
		return request != e.resource.Plural+"=1" && request != "count/"+e.resource.GroupResource().String()+"=1"
	})
}

// replace deletes the child and makes it again. why is the change that cannot be made in place, if there is one.
func (e *ensuring) replace(ctx context.Context, c *change, why error) error {
	live, err := e.tryReplacement(ctx, c)
	if validationCauses(err) != nil && validationCauses(why) != nil && !strings.Contains(err.Error(), "already allocated") {
		return refusal(why)
	}
	if why == nil {
		why = errors.New("it has finished the run of an earlier intent")
	}
	if err != nil {
		return fmt.Errorf("%s; it cannot be replaced: %w", why.Error(), refusal(err))
	}
	facts := e.removalFacts(replaced, e.ref.Kind, live)
	facts.tied, facts.made, facts.retained = true, true, e.retained(c.Stamps, e.Retain) // the claim to it has been checked
	decision, withheld := decideRemoval(facts)
	options := access.WriteOptions{Call: "Delete", IfUnchanged: true}
	if decision == removalDelete && e.ref.Kind == statefulSets {
		switch decidePods(factsOfStatefulSet(live, c.intent.Unstructured)) {
		case podsStay:
			options.Propagation = metav1.DeletePropagationOrphan
		case podsLoseClaims:
			decision, withheld = removalWithheld, "its claims would go with it; first set spec.persistentVolumeClaimRetentionPolicy to Retain"
		}
	}
	if decision != removalDelete {
		return immutable("%w; it is not replaced, because %s", why, withheld)
	}
	if err := e.recordReplacement(ctx, c, live); err != nil {
		return err
	}
	if err := e.Client.Delete(ctx, live, options); err != nil && !apierrors.IsNotFound(err) {
		return refusal(err)
	}
	if e.wrote = true; e.Client.DryRun { // the old one is still there, so the server cannot try the new one
		return nil
	}
	return e.attempt(ctx)
}

// recordReplacement stores on the owner what only the live child knows, so that it outlasts a crash after the deletion.
func (e *ensuring) recordReplacement(ctx context.Context, c *change, live *unstructured.Unstructured) error {
	r := owner.Replacement{Child: e.recordID(), UID: live.GetUID()}
	if e.resource.HasScale && replicasOf(c.intent.Unstructured) == nil {
		r.Replicas = replicasOf(live)
	}
	plain, stamp, err := e.stamped(c.Stamps)
	if e.seal(plain, stamp); !bytes.Equal(plain.Paths(), c.intent.Paths()) {
		r.Fields = c.intent.Paths()
	}
	if err != nil || ptr.Deref(r.Replicas, 1) == 1 && r.Fields == nil {
		return err
	}
	return e.editRecord(ctx, func(record *owner.Record) {
		record.DropReplacement(r.Child)
		record.Replacements = append(record.Replacements, r)
	})
}

// forgetReplacement clears the record once live is the new child.
func (e *ensuring) forgetReplacement(ctx context.Context, live object.Object) error {
	if r := e.record().Replacement(e.recordID()); r.Child == "" || r.UID == live.GetUID() {
		return nil
	}
	return e.editRecord(ctx, func(record *owner.Record) { record.DropReplacement(e.recordID()) })
}

func factsOfStatefulSet(live, wanted *unstructured.Unstructured) statefulSetFacts {
	var before, after appsv1.StatefulSet
	if patch.Into(live.Object, &before) != nil || patch.Into(wanted.Object, &after) != nil {
		return statefulSetFacts{deletesClaims: true}
	}
	const deletes = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	was, will := before.Spec.PersistentVolumeClaimRetentionPolicy, after.Spec.PersistentVolumeClaimRetentionPolicy
	selector, err := metav1.LabelSelectorAsSelector(after.Spec.Selector)
	return statefulSetFacts{
		selectsPods: err == nil && selector.Matches(labels.Set(before.Spec.Template.Labels)),
		fitsPods: before.Spec.ServiceName == after.Spec.ServiceName &&
			slices.EqualFunc(before.Spec.VolumeClaimTemplates, after.Spec.VolumeClaimTemplates, func(a, b corev1.PersistentVolumeClaim) bool { return a.Name == b.Name }),
		deletesClaims:    was != nil && was.WhenDeleted == deletes && len(before.Spec.VolumeClaimTemplates) > 0,
		scalesClaimsAway: will != nil && will.WhenScaled == deletes && after.Spec.Replicas == nil && ptr.Deref(before.Spec.Replicas, 1) > 1,
	}
}
