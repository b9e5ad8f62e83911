package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/pass"
	"github.com/settle-k8s/settle/internal/engine/primary"
)

// uidIndex files objects under their UID, and under each first UID that they claim.
// A cache gets it only once it holds a restored object.
const uidIndex = owner.Domain + "/uids"

// firstUID returns the UID that obj had before any restore. Users can edit its record, and
// another object's UID would give them that object's idempotency keys. So a claim counts
// only while no other object has or claims that UID. contested says why one does not.
func (l *Lifecycle) firstUID(ctx context.Context, p *pass.Pass, obj *primary.Object) (_ types.UID, contested string, _ error) {
	claimed := obj.StateOf(obj.Read, l.Parent.Names).Record.UID
	if claimed == "" || claimed == obj.Owner.UID {
		return obj.Owner.UID, "", nil
	}
	for _, kind := range l.registry.kinds() {
		taken, err := isTaken(ctx, p.Client.Cluster.Cache, kind, claimed, obj.Owner.UID)
		// The object's own namespace has been read, and another that is forbidden must not hold it up.
		whole := kind == l.Kind && len(p.Client.Cluster.Cache.Scope(kind.GroupKind()).Namespaces) < 2
		if err != nil && (whole || !meta.IsNoMatchError(err) && !apierrors.IsForbidden(err)) {
			return "", "", fmt.Errorf("checking the UID that it had before a restore: %w", err)
		}
		if taken {
			return obj.Owner.UID, fmt.Sprintf("Annotation %s names a first UID that another %s has or claims, so this object's idempotency keys follow from its own UID. Remove the annotation from whichever is the copy.", l.Parent.Names.Record, kind.Kind), nil
		}
	}
	return claimed, "", nil
}

// isTaken reports whether an object of kind, other than the one with the UID self, has or claims uid.
func isTaken(ctx context.Context, objects *cache.Cache, kind schema.GroupVersionKind, uid, self types.UID) (taken bool, failure error) {
	like := &metav1.PartialObjectMetadata{}
	objects.AddIndex(kind, uidIndex, func(raw wire.Object) ([]string, error) {
		obj, err := objects.Decode(raw, kind, like)
		if err != nil {
			return nil, nil // no pass can read it either, so it has no keys
		}
		return uidsOf(kind, obj.(object.Object)), nil
	})
	objects.List(ctx, cache.Read{Kind: kind, Like: like}, store.Query{Index: uidIndex, Value: string(uid)}, func(obj runtime.Object, err error) bool {
		taken, failure = err == nil && obj.(object.Object).GetUID() != self, cmp.Or(failure, err)
		return !taken
	})
	return taken, failure
}

func uidsOf(kind schema.GroupVersionKind, obj object.Object) []string {
	uids := []string{string(obj.GetUID())}
	for key, text := range obj.GetAnnotations() {
		if owner.IsReserved(key) {
			if uid := string(owner.For(kind, obj).ParseRecord(text).UID); uid != "" && !slices.Contains(uids, uid) {
				uids = append(uids, uid)
			}
		}
	}
	return uids
}

// firstUIDToRecord leaves a contested claim in place, since it may be the true one.
func firstUIDToRecord(p *pass.Pass, r owner.Record) types.UID { return cmp.Or(r.UID, p.FirstUID) }
