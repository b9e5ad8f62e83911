package track

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
)

// A dependency is one read by one key's last pass.
type dependency struct {
	*bucket
	state      *keyState
	query      *store.Query // nil for a Get
	prev, next *dependency
	metadata   bool          // it returned nothing else
	views      []*cache.View // nil if it depends on all that it returned
}

// keepsItsObjects reports whether d's result surely has the same objects after c as before.
func (d *dependency) keepsItsObjects(c cache.Change) bool {
	if c.Initial || c.Old == nil || c.New == nil || c.Old.UID() != c.New.UID() {
		return false
	}
	return d.query == nil || d.query.SurelyMatches(c.Old) && d.query.SurelyMatches(c.New)
}

// A bucket holds the reads that only objects with one trait can affect, so that
// the cost of a change follows the keys it might wake, not all keys.
type bucket struct {
	trait
	index *index
	first *dependency
	size  int
}

// A trait is something that an object can have, such as one value of one label.
type trait struct {
	facet       facet
	name, value string
}

type facet uint8

const (
	byKey facet = iota
	byOwner
	byNamespace // the empty one stands for all
	byLabel
	byIndex
)

// A probe is a label or an index that some bucket is keyed by.
type probe struct {
	facet facet
	name  string
}

// An index finds the reads of one source that a change affects.
type index struct {
	buckets map[trait]*bucket
	probes  map[probe]int // counts buckets
}

func newIndex() index {
	return index{buckets: map[trait]*bucket{}, probes: map[probe]int{}}
}

func (x *index) addGet(state *keyState, key types.NamespacedName) *dependency {
	return x.add(&dependency{state: state}, trait{byKey, key.Namespace, key.Name})
}

func (x *index) addList(state *keyState, q store.Query) *dependency {
	return x.add(&dependency{state: state, query: &q}, x.rarestTrait(q))
}

// rarestTrait picks a trait that every match of q has, and few other reads share.
func (x *index) rarestTrait(q store.Query) trait {
	if q.Owner != "" {
		return trait{byOwner, "", string(q.Owner)}
	}
	if q.Index != "" {
		return trait{byIndex, q.Index, q.Value}
	}
	for _, t := range q.Fields {
		if t.Index != "" && !t.Not && q.Labels == nil { // a label is likely to be rarer than, say, a phase
			return trait{byIndex, t.Index, t.Value}
		}
	}
	rarest := trait{byNamespace, "", q.Namespace}
	if q.Labels == nil {
		return rarest
	}
	requirements, _ := q.Labels.Requirements()
	for _, r := range requirements {
		value, ok := q.Labels.RequiresExactMatch(r.Key())
		if t := (trait{byLabel, r.Key(), value}); ok && (rarest.value == "" || x.size(t) <= x.size(rarest)) {
			rarest = t
		}
	}
	return rarest
}

func (x *index) size(t trait) int {
	if b := x.buckets[t]; b != nil {
		return b.size
	}
	return 0
}

func (x *index) add(d *dependency, t trait) *dependency {
	b := x.buckets[t]
	if b == nil {
		b = &bucket{trait: t, index: x}
		x.buckets[t] = b
		x.countProbe(t, +1)
	}
	d.bucket, d.next = b, b.first
	if b.first != nil {
		b.first.prev = d
	}
	b.first = d
	b.size++
	d.state.reads = append(d.state.reads, d)
	return d
}

func (d *dependency) remove() {
	if d.prev != nil {
		d.prev.next = d.next
	} else {
		d.first = d.next
	}
	if d.next != nil {
		d.next.prev = d.prev
	}
	if d.size--; d.size == 0 {
		delete(d.index.buckets, d.trait)
		d.index.countProbe(d.trait, -1)
	}
}

func (x *index) countProbe(t trait, delta int) {
	p := probe{facet: t.facet}
	if t.facet == byLabel || t.facet == byIndex {
		p.name = t.name
	}
	if x.probes[p] += delta; x.probes[p] == 0 {
		delete(x.probes, p)
	}
}

// match calls found for each read whose result c changes.
func (x *index) match(c cache.Change, found func(*dependency)) {
	for p := range x.probes {
		if p.facet == byKey {
			key := c.Entry().Key()
			x.each(trait{byKey, key.Namespace, key.Name}, found)
			continue
		}
		if c.New != nil {
			x.eachList(p, c.New, found)
		}
		if c.Old != nil {
			x.eachList(p, c.Old, func(d *dependency) {
				if c.New == nil || !d.query.Matches(c.New) {
					found(d)
				}
			})
		}
	}
}

// eachList calls found for each list under p that matches e.
func (x *index) eachList(p probe, e *store.Entry, found func(*dependency)) {
	visit := func(value string) {
		x.each(trait{p.facet, p.name, value}, func(d *dependency) {
			if d.query.Matches(e) {
				found(d)
			}
		})
	}
	switch p.facet {
	case byOwner:
		for _, uid := range e.Owners() {
			visit(string(uid))
		}
	case byNamespace:
		visit("")
		if namespace := e.Key().Namespace; namespace != "" {
			visit(namespace)
		}
	case byLabel:
		if value, ok := e.Label(p.name); ok {
			visit(value)
		}
	case byIndex:
		values, ok := e.IndexValues(p.name)
		if !ok { // the index has no answer for it, so it matches every value
			values = x.indexValuesRead(p.name)
		}
		for _, value := range values {
			visit(value)
		}
	}
}

func (x *index) indexValuesRead(name string) (values []string) {
	for t := range x.buckets {
		if t.facet == byIndex && t.name == name {
			values = append(values, t.value)
		}
	}
	return values
}

func (x *index) each(t trait, f func(*dependency)) {
	if b := x.buckets[t]; b != nil {
		for d := b.first; d != nil; d = d.next {
			f(d)
		}
	}
}
