package cache

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// An Update is two versions of one object, which can be decoded after the store has moved on.
type Update struct {
	partition *partition
	old, new  *store.Entry
	oldBody   wire.Object // no Data unless it was held
}

// Update must be called while c is being observed, which is the last moment at which the old body is held.
// c must have both versions.
func (c Change) Update() Update {
	body, _ := c.partition.bodies.get(c.Old)
	return Update{c.partition, c.Old, c.New, body}
}

// Decode returns the versions as a read of like's type would. It may ask the server for
// the new one's body, and then after may be newer still.
func (u Update) Decode(ctx context.Context, like runtime.Object) (before, after runtime.Object, err error) {
	p := u.partition
	c, read := p.kind.cache, Read{Kind: p.kind.gvk, Like: like, Whole: IsUnstructured(like)}
	switch {
	case !p.needsBody(u.old, read):
		before, err = p.store.DecodeCold(u.old, like)
	case u.oldBody.Data == nil || read.Whole && c.hidesFields(read.Kind, u.oldBody):
		err = errors.New("the earlier version's body is not held")
	default:
		before, err = c.decodeNamed(u.oldBody, read.Kind, u.old.Key(), like)
	}
	if err == nil {
		after, err = p.decode(ctx, u.new, read, false)
	}
	return before, after, err
}
