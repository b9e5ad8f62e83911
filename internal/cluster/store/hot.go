package store

import (
	"container/list"
	"hash/maphash"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
)

const (
	defaultHotBytes = 2 << 20
	// The set remembers about one miss for each smallHotBytes of its budget, in groups of missWays.
	smallHotBytes = 2 << 10
	missWays      = 4
	// hotOverhead is what the set itself spends on an object.
	hotOverhead = 160
)

// A HotSet keeps recently read objects decoded, within a budget. An object gets in when it is read
// a second time, unless all that it could push out has been read since the first. So objects read
// once pay for no copy, and a round of more objects than fit does not turn the set over and over.
// It is safe for concurrent use.
type HotSet struct {
	budget int
	seed   maphash.Seed

	mu     sync.Mutex
	items  map[*Entry]*list.Element
	recent list.List        // of *hotItem, the most recently read first
	missed [][missWays]miss // by hash, the latest first
	stats  HotStats

	large largeForms
}

// A miss is a read of an entry that was not in the set.
type miss struct{ hash, when uint64 }

// HotStats describes a HotSet's content and use.
type HotStats struct {
	Objects, Bytes int
	Hits, Misses   uint64
}

// A hotItem holds an entry in each Go type that it is read as. Those objects are only ever copied.
type hotItem struct {
	entry *Entry
	forms []runtime.Object
	bytes int
	read  uint64 // when it last was
}

// NewHotSet returns a set that holds about budgetBytes of decoded objects. 0 means 2 MiB.
func NewHotSet(budgetBytes int) *HotSet {
	if budgetBytes == 0 {
		budgetBytes = defaultHotBytes
	}
	return &HotSet{
		budget: budgetBytes,
		seed:   maphash.MakeSeed(),
		items:  map[*Entry]*list.Element{},
		missed: make([][missWays]miss, min(max(budgetBytes/smallHotBytes/missWays, 16), 1<<16)),
	}
}

// Stats returns the set's current size, and its use so far.
func (h *HotSet) Stats() HotStats {
	if h == nil {
		return HotStats{}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	stats := h.stats
	stats.Objects = len(h.items)
	return stats
}

// An interest is what the set would do with an object that it lacks.
type interest uint8

const (
	ignores interest = iota
	finds            // it has no room, but the object is large
	keeps
)

// get returns the shared object, or else the set's interest in it. Only misses that count raise that.
func (h *HotSet) get(e *Entry, goType reflect.Type, counts bool) (shared runtime.Object, _ interest) {
	if h == nil {
		return nil, ignores
	}
	large := h.large.get(e, goType)
	h.mu.Lock()
	defer h.mu.Unlock()
	if element := h.items[e]; element != nil {
		if form := itemOf(element).form(goType); form != nil {
			h.stats.Hits++
			h.recent.MoveToFront(element)
			itemOf(element).read = h.now()
			return form, ignores
		}
	}
	if large != nil {
		h.stats.Hits++
		return large, ignores
	}
	h.stats.Misses++
	if !counts {
		return nil, ignores
	}
	before, repeated := h.noteMiss(maphash.String(h.seed, e.id))
	switch oldest := h.recent.Back(); {
	case !repeated:
	case oldest == nil || h.stats.Bytes+itemOf(oldest).bytes <= h.budget || itemOf(oldest).read < before:
		return nil, keeps
	case e.isLarge():
		return nil, finds
	}
	return nil, ignores
}

// now is the set's clock, which counts reads.
func (h *HotSet) now() uint64 { return h.stats.Hits + h.stats.Misses }

// noteMiss returns when the same entry last missed, if the set remembers that.
func (h *HotSet) noteMiss(hash uint64) (before uint64, repeated bool) {
	group := &h.missed[hash%uint64(len(h.missed))]
	at := 0
	for at < missWays-1 && group[at].hash != hash {
		at++
	}
	displaced := group[at]
	copy(group[1:at+1], group[:at])
	group[0] = miss{hash, h.now()}
	return displaced.when, displaced.hash == hash
}

// admit takes a copy of object. It does not keep one that would take up too much of the set.
func (h *HotSet) admit(e *Entry, object runtime.Object, want interest) {
	goType, bytes := reflect.TypeOf(object), hotOverhead+weigh(reflect.ValueOf(object))
	fits := want == keeps && bytes <= h.budget/2
	if !fits && !e.isLarge() {
		return
	}
	// A type that embeds another may have inherited its DeepCopyObject.
	if object = object.DeepCopyObject(); reflect.TypeOf(object) != goType {
		return
	}
	if e.isLarge() {
		h.large.add(e, object)
	}
	if !fits {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	element := h.items[e]
	if element == nil {
		element = h.recent.PushFront(&hotItem{entry: e, read: h.now()})
		h.items[e] = element
	}
	if item := itemOf(element); item.form(goType) == nil {
		item.forms = append(item.forms, object)
		item.bytes += bytes
		h.stats.Bytes += bytes
	}
	for h.stats.Bytes > h.budget {
		h.evict(h.recent.Back())
	}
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
	h.recent.Remove(element)
	delete(h.items, item.entry)
	h.stats.Bytes -= item.bytes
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
