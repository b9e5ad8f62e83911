package lease

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// A record is one Lease as this replica last saw it.
//
// Like client-go, it never compares the Lease's times with its own clock. A Lease
// has expired when it has not been seen to change for its duration.
type record struct {
	name    string
	labels  map[string]string
	lease   *coordinationv1.Lease // nil if there is none
	changed time.Time
	// holder and duration outlive a deletion, which the holder may not have noticed yet.
	holder   string
	duration time.Duration
	renewed  time.Time // when this replica's last successful renewal was sent

	unanswered *unanswered // nil unless the Lease is a shard's
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// observe takes in the Lease as the server has it now, or nil.
func (r *record) observe(lease *coordinationv1.Lease) {
	switch {
	case lease == nil && r.lease == nil:
	case lease == nil:
		r.changed = time.Now() // it may have been renewed just before
	case r.lease == nil || holderOf(lease) != r.holder || !lease.Spec.RenewTime.Equal(r.lease.Spec.RenewTime):
		r.changed, r.holder = time.Now(), holderOf(lease)
		r.duration = time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	}
	r.lease = lease
}

func (r *record) heldBy(identity string) bool { return r.lease != nil && r.holder == identity }

func (r *record) free() bool { return r.holder == "" || time.Since(r.changed) >= r.duration }

// deadline is when writes must stop without another renewal. The last third of
// the duration is a margin, for requests in flight and for clocks that run at different rates.
func (r *record) deadline() time.Time { return r.renewed.Add(r.duration * 2 / 3) }

// renewalDue leaves time for four attempts before the deadline, as client-go's defaults do.
func (r *record) renewalDue() bool { return time.Since(r.renewed) >= r.duration/8 }

// claim takes or renews the Lease, provided that it is still as last seen.
func (r *record) claim(ctx context.Context, c client, identity string, duration time.Duration) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: r.name, Labels: r.labels}}
	if r.lease != nil {
		lease = r.lease.DeepCopy()
	}
	now := metav1.NowMicro()
	if !r.heldBy(identity) {
		r.unanswered.inherit(lease, r.changed)
		lease.Spec.AcquireTime = &now
		lease.Spec.LeaseTransitions = new(ptr.Deref(lease.Spec.LeaseTransitions, -1) + 1)
	}
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = &identity, &now
	lease.Spec.LeaseDurationSeconds = new(int32(duration / time.Second))
	r.unanswered.annotate(lease)
	return r.renew(func() (*coordinationv1.Lease, error) { return c.save(ctx, lease) })
}

func (r *record) renew(send func() (*coordinationv1.Lease, error)) error {
	sent := time.Now()
	lease, err := send()
	if err == nil {
		r.observe(lease)
		r.renewed = sent
	}
	return err
}

// release frees the Lease at once, in the way that client-go does.
func (r *record) release(ctx context.Context, c client) error {
	lease := r.lease.DeepCopy()
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds, lease.Spec.RenewTime = new(""), new(int32(1)), new(metav1.NowMicro())
	r.unanswered.annotate(lease)
	lease, err := c.save(ctx, lease)
	if err == nil {
		r.observe(lease)
	}
	return err
}
