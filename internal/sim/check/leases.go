package check

import (
	"net/http"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

// leases are those of the controllers' leader election. A controller that waits
// for the Lease of its last life to run out is quiet, but has not settled.
type leases struct {
	written []ref
	freeAt  time.Time // by when the present life can have taken them all
}

// noteLease remembers the Lease that an answered request wrote, if it did.
func (r *Run) noteLease(req faults.Request) {
	if !req.IsWrite() || req.Group != coordinationv1.GroupName || req.Resource != "leases" || req.Code >= http.StatusBadRequest {
		return
	}
	at := ref{coordinationv1.SchemeGroupVersion.WithKind("Lease").GroupKind(), types.NamespacedName{Namespace: req.Namespace, Name: req.Name}, r.clusterAt(req.Host).name}
	r.locked(func() {
		if !slices.Contains(r.leases.written, at) {
			r.leases.written = append(r.leases.written, at)
		}
	})
}

// allowForTakeover is for the start of a life.
func (r *Run) allowForTakeover() {
	var written []ref
	if r.locked(func() { written = r.leases.written }); len(written) == 0 {
		return
	}
	r.home.follow(coordinationv1.GroupName, "leases")
	r.home.server.catchUp()

	r.mu.Lock()
	defer r.mu.Unlock()
	var longest int64
	for _, at := range written {
		if lease := r.world.objects[at]; lease != nil {
			if holder, _, _ := unstructured.NestedString(lease.Object, "spec", "holderIdentity"); holder != "" {
				seconds, _, _ := unstructured.NestedInt64(lease.Object, "spec", "leaseDurationSeconds")
				longest = max(longest, seconds)
			}
		}
	}
	// Candidates ask only now and then, so they notice the end of a term late.
	r.leases.freeAt = time.Now().Add(time.Duration(longest) * time.Second * 3 / 2)
}
