package cache

import (
	goruntime "runtime"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/cluster/store"
)

const (
	// aheadBatch is how many objects a long list decodes before it yields them. Fewer do not pay for waking a core.
	aheadBatch = 512
	// aheadCores bounds what one list takes from the other passes.
	aheadCores = 4
)

// decodeAhead returns a decodeFunc that must be called once for each of entries, in order. It decodes
// whole batches on several cores, so decode must not wait for anything.
func decodeAhead(entries []*store.Entry, decode decodeFunc) decodeFunc {
	cores := min(goruntime.GOMAXPROCS(0), aheadCores)
	if cores == 1 {
		return decode
	}
	var ready []runtime.Object
	return func(e *store.Entry, hot bool) (runtime.Object, error) {
		if len(ready) == 0 {
			n := min(len(entries), aheadBatch)
			ready, entries = decodeBatch(entries[:n], decode, hot, cores), entries[n:]
		}
		obj := ready[0]
		if ready = ready[1:]; obj == nil { // an error or a panic belongs on the reader's goroutine
			return decode(e, hot)
		}
		return obj, nil
	}
}

// decodeBatch leaves nil in place of each object that it could not decode.
func decodeBatch(entries []*store.Entry, decode decodeFunc, hot bool, cores int) []runtime.Object {
	objects := make([]runtime.Object, len(entries))
	var taken atomic.Int64
	work := func() {
		defer func() { _ = recover() }() // decoding calls methods of the user's types
		for i := taken.Add(1) - 1; i < int64(len(entries)); i = taken.Add(1) - 1 {
			if obj, err := decode(entries[i], hot); err == nil {
				objects[i] = obj
			}
		}
	}
	var helpers sync.WaitGroup
	for range cores - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
	return objects
}
