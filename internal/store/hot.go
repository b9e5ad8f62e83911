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
	// typicalHotBytes sizes the memory of misses to about as many objects as fit in the budget.
	typicalHotBytes = 8 << 10
	// hotOverhead is what the set itself spends on an object.
	hotOverhead = 160
)

// A HotSet keeps recently read objects decoded, within a budget. An object gets in when it is read
// a second time soon after the first, so those read once pay for no copy and push nothing out.
// It is safe for concurrent use.
type HotSet struct {
	budget int
	seed   maphash.Seed

	mu     sync.Mutex
	items  map[*Entry]*list.Element
	recent list.List // of *hotItem, the most recently read first
	missed []uint64  // hashes of entries that missed lately, each at a place of its own choosing
	stats  HotStats
}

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
		missed: make([]uint64, min(max(2*(budgetBytes/typicalHotBytes), 64), 1<<16)),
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

// get returns the shared object, or else whether the set would like to have it. Only misses that
// count bring an entry closer to that.
func (h *HotSet) get(e *Entry, goType reflect.Type, counts bool) (shared runtime.Object, wanted bool) {
	if h == nil {
		return nil, false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if element := h.items[e]; element != nil {
		if form := itemOf(element).form(goType); form != nil {
			h.stats.Hits++
			h.recent.MoveToFront(element)
			return form, false
		}
	}
	h.stats.Misses++
	if !counts {
		return nil, false
	}
	hash := maphash.String(h.seed, e.id)
	last := &h.missed[hash%uint64(len(h.missed))]
	wanted, *last = *last == hash, hash
	return nil, wanted
}

// admit keeps a copy of object, unless it would take up too much of the set.
func (h *HotSet) admit(e *Entry, object runtime.Object) {
	goType, bytes := reflect.TypeOf(object), hotOverhead+weigh(reflect.ValueOf(object))
	if bytes > h.budget/2 {
		return
	}
	// A type that embeds another may have inherited its DeepCopyObject.
	if object = object.DeepCopyObject(); reflect.TypeOf(object) != goType {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	element := h.items[e]
	if element == nil {
		element = h.recent.PushFront(&hotItem{entry: e})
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
