package redact

import (
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
)

// generationSize is the size at which a set of recent values is set aside, and the one before it dropped.
const generationSize = 512 << 10

// Recent holds the values that were last read or written outside any pass, which
// a pass may come to quote. The zero value is empty, and safe for concurrent use.
//
// Values make way for newer ones, and do not expire: a program may read a password
// once as it starts, and use it for good. Lists have room of their own, so that a walk
// over all Secrets does not push that password out.
type Recent struct {
	mu            sync.Mutex
	named, listed generations
}

type generations struct{ current, previous *Values }

// NewValues returns an empty set that masks the recent values too. r may be nil.
func (r *Recent) NewValues() *Values { return &Values{recent: r} }

// Named returns the set that takes the values of a Secret which was asked for by name.
// It masks all recent values. r may be nil.
func (r *Recent) Named() *Values {
	if r == nil {
		return &Values{}
	}
	return r.current(&r.named)
}

// Add remembers obj's values if it is a Secret. listed says that a list found it. r may be nil.
func (r *Recent) Add(obj runtime.Object, listed bool) {
	switch {
	case r == nil || !isSecret(obj):
	case listed:
		r.current(&r.listed).Add(obj)
	default:
		r.current(&r.named).Add(obj)
	}
}

func (r *Recent) current(g *generations) *Values {
	r.mu.Lock()
	defer r.mu.Unlock()
	if g.current == nil || g.current.Size() >= generationSize {
		g.current, g.previous = r.NewValues(), g.current
	}
	return g.current
}

func (r *Recent) sets() (sets union) {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, v := range [...]*Values{r.named.current, r.named.previous, r.listed.current, r.listed.previous} {
		if v != nil {
			sets = append(sets, v)
		}
	}
	return sets
}
