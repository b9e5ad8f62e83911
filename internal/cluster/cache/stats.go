package cache

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// KindStats describes the watches and stores of one kind.
type KindStats struct {
	Kind        schema.GroupVersionKind
	Scope       Scope
	Objects     int
	Bytes       int
	Bodies      int       // held beside the store
	Relists     uint64    // lists after the first
	LastContact time.Time // of the quietest watch; zero before the first
	Failure     error     // of the latest attempt to list or watch
	Unreadable  error     // why reads fail or wait, if they do
}

// Stats describes every watched kind, sorted by group, kind and version.
func (c *Cache) Stats() (all []KindStats) {
	c.mu.Lock()
	kinds := c.allKindsLocked()
	c.mu.Unlock()
	for _, k := range kinds {
		all = append(all, k.stats())
	}
	slices.SortFunc(all, func(a, b KindStats) int {
		return cmp.Or(cmp.Compare(a.Kind.Group, b.Kind.Group), cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Kind.Version, b.Kind.Version))
	})
	return all
}

// StatsOf describes one kind. One that is not watched is unreadable.
func (c *Cache) StatsOf(gvk schema.GroupVersionKind) KindStats {
	if k := c.existing(gvk); k != nil {
		return k.stats()
	}
	return KindStats{Kind: gvk, Unreadable: errors.New("it is not being watched")}
}

func (k *kind) stats() KindStats {
	s := KindStats{Kind: k.gvk, Scope: k.scope}
	s.Unreadable, s.Failure = k.discovery.state()
	for i, p := range k.covering("") {
		held, watch := p.store.Stats(), p.reflector.Stats()
		bodies, bodyBytes := p.bodies.size()
		s.Objects, s.Bytes, s.Bodies = s.Objects+held.Objects, s.Bytes+held.Bytes+bodyBytes, s.Bodies+bodies
		s.Relists += max(watch.Lists, 1) - 1
		if i == 0 || watch.LastContact.Before(s.LastContact) {
			s.LastContact = watch.LastContact
		}
		unreadable, failure := p.health.state()
		s.Unreadable, s.Failure = cmp.Or(s.Unreadable, unreadable), cmp.Or(s.Failure, failure)
	}
	return s
}
