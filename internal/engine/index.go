package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// indexTimeout is how long one call of an index function may hold up its kind's watch.
const indexTimeout = 3 * time.Second

var errIndexHangs = errors.New("it has not returned; an index function must not block")

// An indexFunction is the user's. An object has one call at a time, so one that hangs costs one goroutine.
type indexFunction struct {
	values func(object.Object) []string
	stuck  sync.Map // the keys whose call has not returned
}

// call contains a panic or a hang. After errIndexHangs, obj may still be in use.
func (f *indexFunction) call(obj object.Object) ([]string, error) {
	key := object.KeyOf(obj)
	if _, hangs := f.stuck.Load(key); hangs {
		return nil, errIndexHangs
	}
	ctx, cancel := context.WithTimeout(context.Background(), indexTimeout)
	defer cancel()
	var found []string
	stuck, err := outcome.Guard(ctx, func() error { found = f.values(obj); return nil })
	if stuck == nil {
		return found, err
	}
	f.stuck.Store(key, nil)
	go func() {
		<-stuck
		f.stuck.Delete(key)
	}()
	return nil, errIndexHangs
}
