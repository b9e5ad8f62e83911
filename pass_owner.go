package settle

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// checkOwnership stops a write that would tie an object to the pass's own in a way that ends badly.
func (p *Pass) checkOwnership(ctx context.Context, wr *write, record explain.Written) error {
	if p.subject == nil || !record.Child || wr.Method == http.MethodDelete || wr.Subresource != "" {
		return nil
	}
	o, old := p.subject.owner, record.Effect.Old
	if ref := metav1.GetControllerOfNoCopy(wr.obj); ref != nil && ref.UID == o.UID && o.Namespace != "" && !wr.Resource.Namespaced {
		// Own cannot know the child's scope, and the garbage collector would never collect it.
		return fmt.Errorf("an owner reference cannot reach from %s, at cluster scope, to %s; use Ensure for such a child", wr.target(), o)
	}
	// Adopting an orphan of a deleted owner has the garbage collector delete it.
	if old != nil && old.UID() != o.UID && wr.Method != http.MethodPost && !slices.Contains(old.Owners(), o.UID) && bytes.Contains(wr.Body, []byte(o.UID)) {
		return p.confirmOwner(ctx)
	}
	return nil
}

// confirmOwner asks the server whether the pass's object is still alive, before
// it is given a child. The garbage collector may know of a deletion before our watch does.
func (p *Pass) confirmOwner(ctx context.Context) error {
	s := p.subject
	return p.run.ConfirmOwner(func() error {
		live, err := s.current(ctx, p.m, cache.Read{Like: &metav1.PartialObjectMetadata{}, Live: true})
		if err == nil && live.GetDeletionTimestamp() != nil && !s.terminating() {
			return errSubjectGone
		}
		return err
	})
}

// confirmOwnerIfInDoubt is confirmOwner if a child has gone since it was last done.
func (p *Pass) confirmOwnerIfInDoubt(ctx context.Context) error {
	if p == nil || p.subject == nil || p.run.LostChildren() == 0 {
		return nil
	}
	return p.confirmOwner(ctx)
}
