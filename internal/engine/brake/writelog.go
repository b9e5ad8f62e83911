package brake

import (
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

const (
	// logSize is at least how many objects' latest writes are remembered. A loop comes round sooner.
	logSize     = 512
	maxVersions = 4 // of one object
	maxLinks    = 8 // of one chain
)

// A WriteLog remembers which pass wrote each object lately, so that a pass can trace its
// wake back through the passes that caused it. A cycle may run through several controllers,
// so the brakes of one manager share a log. The zero value is ready for concurrent use.
type WriteLog struct {
	mu            sync.Mutex // held only for a lookup, and with no other lock taken under it
	recent, older map[explain.Ref]*logEntry
	aging         bool // a call of age is due
}

type logEntry struct {
	by       *link
	inFlight int
	versions []string
	// deleter is the controller that last deleted an object of this name, if any has.
	deleter    string
	deletedUID types.UID
}

// An actor is one key of one controller.
type actor struct {
	controller string
	key        object.Key
}

func (a actor) String() string {
	return strings.TrimSpace(a.controller + " " + strings.TrimPrefix(a.key.String(), "/"))
}

// A link is a pass in a chain of passes, each woken by a write of the one before.
// It does not change once follow has returned it.
type link struct {
	actor  actor
	via    explain.Ref // the object whose change woke it
	parent *link
	depth  int
	// laps counts how often in a row the chain has come back to this actor through via.
	laps  int
	cycle string
}

func (l *WriteLog) getLocked(target explain.Ref) *logEntry {
	if e := l.recent[target]; e != nil {
		return e
	}
	return l.older[target]
}

func (l *WriteLog) begin(target explain.Ref, by *link) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.getLocked(target)
	if e == nil {
		e = &logEntry{}
	}
	if l.recent == nil {
		l.recent = map[explain.Ref]*logEntry{}
	} else if len(l.recent) >= logSize {
		l.recent, l.older = map[explain.Ref]*logEntry{}, l.recent
	}
	if !l.aging {
		l.aging = true
		time.AfterFunc(streakLifetime, l.age)
	}
	l.recent[target] = e
	e.by = by
	e.inFlight++
}

// age lets go of the writes that are too old to be part of a loop.
func (l *WriteLog) age() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recent, l.older = nil, l.recent
	if l.aging = l.older != nil; l.aging {
		time.AfterFunc(streakLifetime, l.age)
	}
}

func (l *WriteLog) end(w explain.Written, by *link) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.getLocked(w.Object)
	if e == nil {
		return
	}
	e.inFlight = max(0, e.inFlight-1)
	switch {
	case !w.TookEffect():
	case w.Result == explain.Deleted:
		if e.deleter = by.actor.controller; w.Effect.Old != nil {
			e.deletedUID = w.Effect.Old.UID()
		}
	default:
		e.versions = append(e.versions[max(0, len(e.versions)+1-maxVersions):], w.ResourceVersion)
	}
}

// writerOf returns the pass that made c, or whose write c directly follows. ours tells the two apart.
func (l *WriteLog) writerOf(c cache.Change) (by *link, ours bool) {
	if c.Entry() == nil {
		return nil, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.getLocked(explain.RefOf(c))
	switch {
	case e == nil:
		return nil, false
	case e.inFlight > 0,
		c.New != nil && slices.Contains(e.versions, c.New.ResourceVersion()),
		e.deleter != "" && (c.New == nil || c.New.Terminating()):
		return e.by, true
	case c.Old != nil && slices.Contains(e.versions, c.Old.ResourceVersion()):
		return e.by, false
	}
	return nil, false
}

// deletedBy reports whether controller deleted the very object with that uid.
func (l *WriteLog) deletedBy(target explain.Ref, uid types.UID, controller string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.getLocked(target)
	return e != nil && e.deleter == controller && e.deletedUID == uid
}

// follow returns the link of a pass that wakes began, and marks those that a caused itself.
//
// A chain holds only passes that nothing but the chain woke. One change from outside
// starts a new chain, since what the pass writes next may be an answer to that.
func (l *WriteLog) follow(a actor, wakes []explain.Wake) *link {
	next, fromOutside := &link{actor: a}, false
	for i, w := range wakes {
		by, ours := l.writerOf(w.Change)
		if by == nil || !ours && w.Why == explain.WhySelf { // a user who edits the object after a status write
			fromOutside = fromOutside || w.Change.Entry() != nil
			continue
		}
		wakes[i].Own = ours && by.actor == a
		via := explain.RefOf(w.Change)
		if lap := closeLap(a, by, via, ours); lap != nil && lap.laps > next.laps {
			next = lap
		}
		if next.laps == 0 && by.depth < maxLinks {
			next.via, next.parent, next.depth = via, by, by.depth+1
		}
	}
	if fromOutside {
		return &link{actor: a}
	}
	return next
}

// closeLap returns a's next link if a is already in the chain that ends at last, or else nil.
func closeLap(a actor, last *link, via explain.Ref, ours bool) *link {
	first := last
	for first != nil && first.actor != a {
		first = first.parent
	}
	if first == nil {
		return nil
	}
	lap := &link{actor: a, via: via, laps: 1}
	if first.via == via {
		lap.laps += first.laps
	}
	if lap.laps > 1 {
		lap.cycle = describeChain(first, last, via, ours)
	}
	return lap
}

// describeChain tells the way from first, through the chain that ends at last, and back by via.
func describeChain(first, last *link, via explain.Ref, ours bool) string {
	back := "writes " + via.String()
	if !ours {
		back += ", which another manager then changes"
	}
	parts := []string{first.actor.String(), back}
	for l := last; l != first; l = l.parent {
		parts = append(parts, l.actor.String(), "writes "+l.via.String())
	}
	parts = append(parts, first.actor.String())
	slices.Reverse(parts)
	return strings.Join(parts, " → ")
}
