package lease

import (
	"encoding/json"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// unansweredAnnotation is a JSON object from the hash of some work, or from allWork, to seconds.
	unansweredAnnotation = "settle-k8s.github.io/unanswered"
	allWork              = "*"
	maxUnanswered        = 500
	// maxHoldBack keeps a mistaken annotation from stopping work for good.
	maxHoldBack = 2 * time.Minute
)

// unanswered is the work of one shard that has sent a request which may yet be committed. It travels
// in the Lease, so that the next holder does not repeat that request before it is sure to have ended.
type unanswered struct {
	mu             sync.Mutex
	own, inherited map[string]time.Time // until when, by hash
}

func hashOf(work string) string { return strconv.FormatUint(xxhash.Sum64String(work), 36) }

// SetUnanswered says until when a request that work has sent may be committed. A time that has passed says that none may.
func (e *Elector) SetUnanswered(shard int, work string, until time.Time) {
	u := e.shards[shard].unanswered
	u.mu.Lock()
	defer u.mu.Unlock()
	if time.Now().Before(until) {
		u.own[hashOf(work)] = until
	} else {
		delete(u.own, hashOf(work))
	}
}

// HoldBack returns how long work must wait for an earlier holder's request to end.
func (e *Elector) HoldBack(shard int, work string) time.Duration {
	u := e.shards[shard].unanswered
	u.mu.Lock()
	defer u.mu.Unlock()
	return max(time.Until(u.inherited[hashOf(work)]), time.Until(u.inherited[allWork]), 0)
}

func newUnanswered() *unanswered {
	return &unanswered{own: map[string]time.Time{}, inherited: map[string]time.Time{}}
}

// inherit reads another holder's Lease, which was written no later than seen. u may be nil.
func (u *unanswered) inherit(lease *coordinationv1.Lease, seen time.Time) {
	var seconds map[string]int32
	if u == nil || json.Unmarshal([]byte(lease.Annotations[unansweredAnnotation]), &seconds) != nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for hash, left := range seconds {
		if _, ours := u.own[hash]; !ours { // this replica can resend its own
			u.inherited[hash] = seen.Add(min(time.Duration(left)*time.Second, maxHoldBack))
		}
	}
}

// annotate writes what is still unanswered into lease. u may be nil.
func (u *unanswered) annotate(lease *coordinationv1.Lease) {
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	seconds, longest := map[string]int32{}, int32(0)
	for _, work := range []map[string]time.Time{u.inherited, u.own} {
		maps.DeleteFunc(work, func(_ string, until time.Time) bool { return time.Until(until) <= 0 })
		for hash, until := range work {
			seconds[hash] = int32(time.Until(until)/time.Second) + 1
			longest = max(longest, seconds[hash])
		}
	}
	if len(seconds) > maxUnanswered {
		seconds = map[string]int32{allWork: longest}
	}
	if delete(lease.Annotations, unansweredAnnotation); len(seconds) > 0 {
		text, _ := json.Marshal(seconds) // it holds nothing that cannot be encoded
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, unansweredAnnotation, string(text))
	}
}
