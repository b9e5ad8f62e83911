package store

import (
	"container/list"
	"maps"
	"reflect"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

const (
	// The budgets of the default set. A quarter of GOMEMLIMIT also bounds the frequent tier.
	recentBytes   = 256 << 10
	frequentBytes = 96 << 20
	// frequentStreak is how many misses in quick succession make an object worth more memory.
	frequentStreak = 10
	// sweepInterval is how long an object may stay unread in the frequent tier, and at most twice that.
	sweepInterval = 30 * time.Second
	// hotOverhead is what the set itself spends on an object, and the unused end of its last block of strings.
	hotOverhead = 160 + 128
)

// A HotSet keeps objects decoded that are read repeatedly. It is safe for concurrent use.
//
// It has two tiers, each with a budget. An object gets into the recent tier when it is read a second
// time, so objects read once pay for no copy. One that goes on missing, because more are in use than
// fit there, gets into the frequent tier, which empties again when the reads stop.
type HotSet struct {
	mu               sync.Mutex
	items            map[*Entry]*list.Element
	recent, frequent tier
	streaks          streaks
	sweeping         bool // a sweep is scheduled
	hits, misses     uint64

	large largeForms
}

// HotStats describes a HotSet's content and use.
type HotStats struct {
	Objects, Bytes int
	Hits, Misses   uint64
}

// A tier is a part of the set in which objects compete for room.
type tier struct {
	items         list.List // of *hotItem, the most recently read first
	bytes, budget int       // the budget never changes
}

// A hotItem holds an entry in each Go type that it is read as. Those objects are only ever copied.
type hotItem struct {
	entry *Entry
	tier  *tier
	forms []runtime.Object
	bytes int
	read  uint64 // when it last was
}

// NewHotSet returns a set that holds about budgetBytes of decoded objects, all in
// the recent tier. With 0 that tier is small, and the set grows and shrinks with need.
func NewHotSet(budgetBytes int) *HotSet {
	h := &HotSet{items: map[*Entry]*list.Element{}, recent: tier{budget: budgetBytes}}
	if budgetBytes == 0 {
		h.recent.budget, h.frequent.budget = recentBytes, int(min(frequentBytes, debug.SetMemoryLimit(-1)/4))
	}
	return h
}

// Stats returns the set's current size, and its use so far.
func (h *HotSet) Stats() HotStats {
	if h == nil {
		return HotStats{}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return HotStats{Objects: len(h.items), Bytes: h.recent.bytes + h.frequent.bytes, Hits: h.hits, Misses: h.misses}
}

// An interest is what the set would do with an object that it lacks.
type interest struct {
	keeps *tier // the one that has room for it, if any
	finds bool  // it is large, and in use
}

// get returns the shared object, or else the set's interest in it. Only misses that count raise that.
func (h *HotSet) get(e *Entry, goType reflect.Type, counts bool) (shared runtime.Object, _ interest) {
	if h == nil {
		return nil, interest{}
	}
	large := h.large.get(e, goType)
	h.mu.Lock()
	defer h.mu.Unlock()
	if element := h.items[e]; element != nil {
		item := itemOf(element)
		if form := item.form(goType); form != nil {
			h.hits++
			item.tier.items.MoveToFront(element)
			item.read = h.now()
			return form, interest{}
		}
	}
	if large != nil {
		h.hits++
		return large, interest{}
	}
	h.misses++
	if !counts {
		return nil, interest{}
	}
	before, repeated := h.streaks.noteMiss(e, h.now())
	want := interest{finds: e.streak > 1 && e.isLarge()}
	switch {
	case e.streak >= frequentStreak && h.frequent.hasRoom(before):
		want.keeps = &h.frequent
	case repeated && h.recent.hasRoom(before):
		want.keeps = &h.recent
	}
	return nil, want
}

// now is the set's clock, which counts reads.
func (h *HotSet) now() uint64 { return h.hits + h.misses }

// hasRoom reports whether t would take an object that last missed at some time. It does not if all that it could
// push out has been read since then, so a round of more objects than fit does not turn it over and over.
func (t *tier) hasRoom(missed uint64) bool {
	oldest := t.items.Back()
	if oldest == nil {
		return t.budget > 0
	}
	return t.bytes+itemOf(oldest).bytes <= t.budget || itemOf(oldest).read < missed
}

// admit takes a copy of object, if it is wanted. It does not keep one that would take up too much of a tier.
func (h *HotSet) admit(e *Entry, object runtime.Object, want interest) {
	goType, bytes, fits := reflect.TypeOf(object), 0, false
	if want.keeps != nil {
		bytes = hotOverhead + weigh(reflect.ValueOf(object))
		fits = bytes <= want.keeps.budget/2
	}
	if !fits && !want.finds {
		return
	}
	// A type that embeds another may have inherited its DeepCopyObject.
	if object = object.DeepCopyObject(); reflect.TypeOf(object) != goType {
		return
	}
	if e.isLarge() {
		h.large.add(e, object)
	}
	if fits {
		h.keep(e, object, bytes, want.keeps)
	}
}

// keep puts a form of e in t, along with any others that the set holds.
func (h *HotSet) keep(e *Entry, form runtime.Object, bytes int, t *tier) {
	h.mu.Lock()
	defer h.mu.Unlock()
	item := &hotItem{entry: e, tier: t, read: h.now()}
	if element := h.items[e]; element != nil {
		item.forms, item.bytes = itemOf(element).forms, itemOf(element).bytes
		h.evict(element)
	}
	if item.form(reflect.TypeOf(form)) == nil {
		item.forms, item.bytes = append(item.forms, form), item.bytes+bytes
	}
	h.items[e] = t.items.PushFront(item)
	for t.bytes += item.bytes; t.bytes > t.budget; {
		h.evict(t.items.Back())
	}
	h.scheduleSweep()
}

// scheduleSweep sees to it that what is not read from now on leaves the frequent tier.
func (h *HotSet) scheduleSweep() {
	if h.sweeping || h.frequent.bytes == 0 {
		return
	}
	h.sweeping = true
	from := h.now()
	time.AfterFunc(sweepInterval, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		for oldest := h.frequent.items.Back(); oldest != nil && itemOf(oldest).read <= from; oldest = h.frequent.items.Back() {
			h.evict(oldest)
		}
		if h.frequent.bytes == 0 { // a map never gives back its room
			h.items = maps.Collect(maps.All(h.items))
		}
		h.sweeping = false
		h.scheduleSweep()
	})
}

// forget makes room when an entry is no longer current.
func (h *HotSet) forget(e *Entry) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if element := h.items[e]; element != nil {
		h.evict(element)
	}
}

func (h *HotSet) evict(element *list.Element) {
	item := itemOf(element)
	item.tier.items.Remove(element)
	item.tier.bytes -= item.bytes
	delete(h.items, item.entry)
}

func itemOf(element *list.Element) *hotItem {
	item, _ := element.Value.(*hotItem)
	return item
}

func (i *hotItem) form(goType reflect.Type) runtime.Object {
	for _, form := range i.forms {
		if reflect.TypeOf(form) == goType {
			return form
		}
	}
	return nil
}
