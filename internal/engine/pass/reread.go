package pass

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/engine/outcome"
)

func (p *Pass) noteTrackedFailure(kind schema.GroupVersionKind, err error) {
	p.noteFailure(kind, err)
	p.noteReread(err)
}

func (p *Pass) noteReread(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reread = p.reread || cache.NeedsRetry(err)
}

// RetryReads gives v a retry if the pass got over a failed read that nothing else would make it try again.
func (p *Pass) RetryReads(v outcome.Verdict) outcome.Verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reread && v.History == (outcome.History{}) {
		earlier := p.Memory.History.Rereads
		v.Retry, v.History.Rereads = min(v.Retry, backoff.Delay(earlier, p.Controller.MaxBackoff)), earlier+1
	}
	return v
}
