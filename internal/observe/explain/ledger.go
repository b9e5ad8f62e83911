package explain

import (
	"slices"
	"strings"

	"github.com/settle-k8s/settle/internal/cluster/cache"
)

const (
	// ledgerSize is at least how many objects' latest writes are remembered. A loop comes round sooner.
	ledgerSize  = 512
	maxVersions = 4
	maxHops     = 8
)

// A ledger remembers which pass wrote each object lately, so that a pass can
// trace its wake back through the passes that caused it.
type ledger struct {
	recent, older map[Ref]*entry
}

type entry struct {
	by       *hop
	inFlight int
	versions []string
	deleted  bool
}

// A hop is a pass in a chain of passes, each woken by a write of the one before.
type hop struct {
	journal *Journal
	key     key
	via     Ref // the object whose change woke it
	parent  *hop
	depth   int
	// laps counts how often in a row the chain has come back to this key through via.
	laps  int
	cycle string
}

func (l *ledger) get(target Ref) *entry {
	if e := l.recent[target]; e != nil {
		return e
	}
	return l.older[target]
}

func (l *ledger) open(target Ref, by *hop) {
	e := l.get(target)
	if e == nil {
		e = &entry{}
	}
	if l.recent == nil || len(l.recent) >= ledgerSize {
		l.recent, l.older = map[Ref]*entry{}, l.recent
	}
	l.recent[target] = e
	e.by = by
	e.inFlight++
}

func (l *ledger) settle(w Written) {
	e := l.get(w.Object)
	if e == nil {
		return
	}
	e.inFlight = max(0, e.inFlight-1)
	switch {
	case !w.tookEffect():
	case w.Result == Deleted:
		e.deleted = true
	default:
		e.versions = append(e.versions[max(0, len(e.versions)+1-maxVersions):], w.ResourceVersion)
	}
}

// find returns the pass that made c, or whose write c directly follows. ours tells the two apart.
func (l *ledger) find(c cache.Change) (by *hop, ours bool) {
	e := l.get(refOf(c))
	switch {
	case e == nil || c.Entry() == nil:
		return nil, false
	case e.inFlight > 0,
		c.New != nil && slices.Contains(e.versions, c.New.ResourceVersion()),
		e.deleted && (c.New == nil || c.New.Terminating()):
		return e.by, true
	case c.Old != nil && slices.Contains(e.versions, c.Old.ResourceVersion()):
		return e.by, false
	}
	return nil, false
}

// follow returns the hop of a pass that wakes began, and marks those that the key caused itself.
func (l *ledger) follow(j *Journal, k key, wakes []wake) *hop {
	h, fed := &hop{journal: j, key: k}, false
	for i, w := range wakes {
		by, ours := l.find(w.change)
		if by == nil || !ours && w.why == WhySelf { // that is a user, answering status with an edit
			fed = fed || w.change.Entry() != nil
			continue
		}
		wakes[i].own = ours && by.journal == j && by.key == k
		via := refOf(w.change)
		for earlier := by; earlier != nil; earlier = earlier.parent {
			if earlier.journal != j || earlier.key != k {
				continue
			}
			lap := &hop{journal: j, key: k, via: via, laps: 1}
			if earlier.via == via {
				lap.laps += earlier.laps
			}
			if lap.laps > 1 {
				lap.cycle = describeCycle(earlier, by, via, ours)
			}
			if lap.laps > h.laps {
				h = lap
			}
			break
		}
		if h.laps == 0 && by.depth < maxHops {
			h.via, h.parent, h.depth = via, by, by.depth+1
		}
	}
	if fed { // by news from outside, so what it writes next is no echo
		return &hop{journal: j, key: k}
	}
	return h
}

// describeCycle tells the way from first, through the chain that ends at last, and back by via.
func describeCycle(first, last *hop, via Ref, ours bool) string {
	name := func(h *hop) string {
		return strings.TrimSpace(h.journal.controller + " " + strings.TrimPrefix(h.key.String(), "/"))
	}
	back := "writes " + via.String()
	if !ours {
		back += ", which another manager then changes"
	}
	parts := []string{name(first), back}
	for h := last; h != first; h = h.parent {
		parts = append(parts, name(h), "writes "+h.via.String())
	}
	parts = append(parts, name(first))
	slices.Reverse(parts)
	return strings.Join(parts, " → ")
}
