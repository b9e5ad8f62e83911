package lease

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// A Standing is what this replica knows of one shard.
type Standing struct {
	Lease  string        // namespace/name
	Holder string        // empty if there is none
	Vacant time.Duration // for how long there has been none
}

type sighting struct {
	holder string
	at     time.Time // when it last had a holder, or when the campaign began
}

// Standing says who holds a shard.
func (e *Elector) Standing(shard int) Standing {
	s := e.shards[shard]
	standing := Standing{Lease: e.Namespace + "/" + s.name}
	if seen := s.seen.Load(); seen != nil && seen.holder != "" {
		standing.Holder = seen.holder
	} else if seen != nil {
		standing.Vacant = time.Since(seen.at)
	}
	return standing
}

// publish lets Standing show what the latest round found.
func (e *Elector) publish() {
	for _, s := range e.shards {
		covering := s.record
		if !e.main.heldBy(e.groupIdentity()) { // then whoever holds that one runs every key
			covering = e.main
		}
		switch before := s.seen.Load(); {
		case !covering.free():
			s.seen.Store(&sighting{covering.holder, time.Now()})
		case before == nil || before.holder != "":
			s.seen.Store(&sighting{at: time.Now()})
		}
	}
}

// Waiting says why this replica holds nothing, or returns "".
func (e *Elector) Waiting() string {
	if why := e.waiting.Load(); why != nil {
		return *why
	}
	return ""
}

// explain records why this replica holds nothing or cannot renew, and logs it when that changes.
func (e *Elector) explain(err error) {
	var why string
	level := slog.LevelInfo
	theirs, sharded := strings.CutPrefix(e.main.holder, groupPrefix)
	switch lease := e.Namespace + "/" + e.Name; {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err): // a race with another replica, which the next round sees
		return
	case err != nil:
		why, level = fmt.Sprintf("cannot use the Lease %s: %v", lease, err), slog.LevelWarn
	case len(e.Held()) > 0, e.resigned.Load():
	case sharded && theirs != strconv.Itoa(e.Shards):
		why, level = fmt.Sprintf("the Lease %s is held by replicas with %s shards, and this one has %d; it starts when they have all stopped", lease, theirs, e.Shards), slog.LevelWarn
	case !sharded && e.Shards > 1:
		why, level = fmt.Sprintf("the Lease %s is held by %s, which does not shard, and this replica has %d shards; it starts when that one has stopped", lease, e.main.holder, e.Shards), slog.LevelWarn
	case !sharded:
		why = fmt.Sprintf("the Lease %s is held by %s", lease, e.main.holder)
	default:
		why = "other replicas hold all the shards"
	}
	if before := e.waiting.Swap(&why); why != "" && (before == nil || *before != why) {
		e.Log.Log(context.Background(), level, "Waiting for a Lease", "why", why)
	}
}
