package lease

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func (e *Elector) labelled(name string) *record {
	return &record{name: name, labels: map[string]string{groupLabel: e.Name}}
}

func (e *Elector) memberPrefix() string { return e.Name + "-member-" }

func (e *Elector) memberName() string { return e.memberPrefix() + e.Identity }

// groupIdentity is who holds the main Lease while replicas with this many shards work.
func (e *Elector) groupIdentity() string { return groupPrefix + strconv.Itoa(e.Shards) }

func (e *Elector) roundInGroup(ctx context.Context, resigned bool) error {
	if err := e.readGroup(ctx); err != nil {
		return err
	}
	inGroup := e.main.heldBy(e.groupIdentity())
	if !inGroup {
		e.endTerms("the Lease that the shards share was deleted or taken")
	}
	if !inGroup && (resigned || !e.main.free()) {
		return nil
	}

	// The member Lease comes before the shared one; leaveGroup relies on that.
	if me := e.members[e.memberName()]; !resigned && (me.lease == nil || me.renewalDue()) {
		if err := me.claim(ctx, e.client, e.Identity, e.Duration); err != nil {
			return err
		}
	}
	var err error
	switch {
	case !inGroup:
		err = e.main.claim(ctx, e.client, e.groupIdentity(), e.Duration)
	case e.main.renewalDue():
		err = e.main.renew(func() (*coordinationv1.Lease, error) { return e.client.renewShared(ctx, e.main.lease, e.Duration) })
	}
	if err != nil {
		return err
	}
	share, start := evenShare(e.Shards, e.liveMembers(), e.memberName())
	return errors.Join(e.settleShards(ctx, shareOf(share, resigned), start), e.removeDeadMembers(ctx))
}

// readGroup reads the shared Lease, and then all the others.
func (e *Elector) readGroup(ctx context.Context) error {
	main, err := e.client.get(ctx, e.Name)
	if err != nil {
		return err
	}
	e.main.observe(main)
	found, err := e.client.list(ctx, groupLabel+"="+e.Name)
	if err != nil {
		return err
	}
	for _, s := range e.shards {
		s.observe(found[s.name])
	}
	for name := range found {
		if strings.HasPrefix(name, e.memberPrefix()) && e.members[name] == nil {
			e.members[name] = &record{name: name}
		}
	}
	for name, member := range e.members {
		if member.observe(found[name]); member.lease == nil && name != e.memberName() {
			delete(e.members, name)
		}
	}
	return nil
}

// liveMembers returns the sorted names of the member Leases that are being renewed.
func (e *Elector) liveMembers() (names []string) {
	for name, member := range e.members {
		if member.lease != nil && !member.free() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// evenShare returns how many shards the member me should hold, and where to look for them first
// so that members who start together do not reach for the same ones.
func evenShare(shards int, members []string, me string) (share, start int) {
	rank := slices.Index(members, me)
	if rank < 0 {
		return 0, 0
	}
	share, extra := shards/len(members), shards%len(members)
	start = rank*share + min(rank, extra)
	if rank < extra {
		share++
	}
	return share, start
}

func (e *Elector) removeDeadMembers(ctx context.Context) error {
	for name, member := range e.members {
		if name != e.memberName() && member.free() {
			return ignoreRace(e.client.delete(ctx, member.lease)) // one a round is enough
		}
	}
	return nil
}

// leaveGroup withdraws this replica, and frees the shared Lease if it was the last.
//
// A newcomer writes its member Lease and then the shared one, and readGroup reads
// them in the other order. So either it is among the members, or the release conflicts.
func (e *Elector) leaveGroup(ctx context.Context) error {
	me := e.members[e.memberName()]
	if me == nil || me.lease == nil {
		return nil
	}
	if err := ignoreRace(e.client.delete(ctx, me.lease)); err != nil {
		return err
	}
	if err := e.readGroup(ctx); err != nil {
		return err
	}
	// A replica that stopped with work still running has kept its shard.
	busy := slices.ContainsFunc(e.shards, func(s *shard) bool { return !s.free() })
	if busy || len(e.liveMembers()) > 0 || !e.main.heldBy(e.groupIdentity()) {
		return nil
	}
	return ignoreRace(e.main.release(ctx, e.client))
}

func ignoreRace(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
