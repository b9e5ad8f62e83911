package store

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// No event proves that the watch is past a deletion of unknown version: DELETED may mean that the
// object left a selector, to come back before its end, and an object outside the selector has no events
// at all. So a tombstone lasts until the watch has been making progress for tombstoneLife, by which time
// it has been replaced several times, each new one replaying all that was pending. A silence counts as
// no more than maxSilence, so that an outage does not use that time up.
const (
	tombstoneLife = 5 * time.Minute
	maxSilence    = time.Minute
)

// absences are what writes and live reads found to be missing before the watch did.
type absences struct {
	floors     map[types.NamespacedName]floor
	tombstones map[types.UID]tombstone

	watched     time.Duration // how long the watch has been making progress
	lastAdvance time.Time
	untilExpiry int // in advances
}

// A floor keeps out the versions of a key up to its own, until the watch reaches it.
type floor struct {
	version string
	epoch   uint32
}

// A tombstone keeps out a UID.
type tombstone struct {
	expires time.Duration // on the scale of absences.watched
	epoch   uint32
}

func (a *absences) addFloor(key types.NamespacedName, version string, epoch uint32) {
	if !isDecimal(version) {
		return // nothing can be ordered against it
	}
	if a.floors == nil {
		a.floors = map[types.NamespacedName]floor{}
	}
	a.floors[key] = floor{version, epoch}
}

func (a *absences) addTombstone(uid types.UID, epoch uint32) {
	if uid == "" {
		return
	}
	if a.tombstones == nil {
		a.tombstones = map[types.UID]tombstone{}
	}
	a.tombstones[uid] = tombstone{a.watched + maxSilence + tombstoneLife, epoch}
}

// covers reports whether a floor from the given epoch or a later one keeps a version out.
func (a *absences) covers(key types.NamespacedName, version string, since uint32) bool {
	f, ok := a.floors[key]
	return ok && f.epoch >= since && reached(f.version, version)
}

// excludes reports whether anything learned in the given epoch or a later one keeps e out.
func (a *absences) excludes(e *Entry, since uint32) bool {
	return a.buried(e.UID(), since) || a.covers(e.Key(), e.ResourceVersion(), since)
}

// buried reports whether a UID has a tombstone from the given epoch or a later one.
func (a *absences) buried(uid types.UID, since uint32) bool {
	t, ok := a.tombstones[uid]
	return ok && t.epoch >= since
}

// watchAdvanced expires absences often enough to bound them, at a constant cost per event.
func (a *absences) watchAdvanced(version string) {
	if len(a.floors)+len(a.tombstones) == 0 {
		return
	}
	now := time.Now()
	a.watched += min(now.Sub(a.lastAdvance), maxSilence)
	a.lastAdvance = now
	if a.untilExpiry--; a.untilExpiry < 0 {
		a.expire(version)
	}
}

// expire drops what a watch at that version has made needless.
func (a *absences) expire(version string) {
	a.floors = without(a.floors, func(f floor) bool { return reached(version, f.version) })
	a.tombstones = without(a.tombstones, func(t tombstone) bool { return a.watched >= t.expires })
	a.untilExpiry = (len(a.floors) + len(a.tombstones)) / 2
}

// dropBefore drops what was learned before an epoch.
func (a *absences) dropBefore(epoch uint32) {
	a.floors = without(a.floors, func(f floor) bool { return f.epoch < epoch })
	a.tombstones = without(a.tombstones, func(t tombstone) bool { return t.epoch < epoch })
}

// without deletes from m, and moves what is left if that is little, since a map never shrinks.
func without[K comparable, V any](m map[K]V, drop func(V) bool) map[K]V {
	held := len(m)
	maps.DeleteFunc(m, func(_ K, value V) bool { return drop(value) })
	if len(m) < held/2 {
		return maps.Collect(maps.All(m))
	}
	return m
}
