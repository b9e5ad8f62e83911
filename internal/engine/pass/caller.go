package pass

import (
	"cmp"
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

var _ access.Caller = (*View)(nil)

// unwatchedRecheck is how soon a key runs again that depends on something outside the cache.
const unwatchedRecheck = 30 * time.Second

// A failedRead is a read that did not give the pass what it asked for.
type failedRead struct {
	kind schema.GroupVersionKind
	key  object.Key
	err  error
}

// BeginRead makes the key depend on the read.
func (p *View) BeginRead(read *access.Read) error {
	if !read.Untracked {
		read.Tracker = p.Run
	}
	return p.usable()
}

// Found keeps a Secret's values out of what the pass reports, and tells the children what it saw.
func (p *View) Found(read *access.Read, obj object.Object) {
	p.saw(obj)
	if p.Children != nil {
		p.Children.Found(read, obj)
	}
}

// EndRead records the read.
func (p *View) EndRead(read *access.Read) {
	p.secrets.PublicKind(read.Kind)
	p.secrets.PublicNames(read.Key.Namespace, read.Key.Name, read.Query.Namespace)
	switch {
	case p != p.Home: // the diagnoses are about the manager's own cache
		if read.Err != nil && read.Tracker != nil {
			p.noteReread(read.Err)
		}
	case read.Err != nil && read.Tracker != nil:
		p.noteTrackedFailure(read.Kind, read.Err)
	case read.Err != nil:
		p.noteFailure(read.Kind, read.Err)
	case !read.IsList && read.Found == 0:
		p.mu.Lock()
		p.missing = failedRead{kind: read.Kind, key: read.Key}
		p.mu.Unlock()
	}
	if read.Err == nil && read.Tracker != nil && !p.Client.Cluster.Cache.Tracks(read.Read, object.Key{Namespace: cmp.Or(read.Key.Namespace, read.Query.Namespace)}) {
		p.RecheckAfter(unwatchedRecheck)
	}
	if p.Children != nil {
		p.Children.EndRead(read)
	}
	if p.Trace.Keeps() && !read.Kind.Empty() {
		p.Trace.Read(describeRead(p.Client.Cluster.Cache, read))
	}
}

func (p *Pass) noteFailure(kind schema.GroupVersionKind, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failed = failedRead{kind: kind, err: err}
}

func describeRead(c *cache.Cache, read *access.Read) explain.Dependency {
	d := explain.Dependency{Verb: "get", Object: explain.RefIn(c, read.Kind, read.Key), Found: read.Found, Untracked: read.Tracker == nil}
	if read.IsList {
		d.Verb, d.Object.Namespace, d.Query = "list", read.Query.Namespace, describeQuery(read.Query)
	}
	if read.View != nil {
		d.Query = strings.TrimPrefix(d.Query+", only a view", ", ")
	}
	if read.Err != nil {
		d.Error = read.Err.Error()
	}
	return d
}

func describeQuery(q store.Query) string {
	var parts []string
	if q.Labels != nil && !q.Labels.Empty() {
		parts = append(parts, "labels "+q.Labels.String())
	}
	for _, t := range q.Fields {
		parts = append(parts, "field "+t.String())
	}
	if q.Owner != "" {
		parts = append(parts, "owner "+string(q.Owner))
	}
	if q.Index != "" {
		parts = append(parts, "index "+q.Index+"="+q.Value)
	}
	return strings.Join(parts, ", ")
}

// BeginWrite has the write tracked, so that its echo does not wake the key.
func (p *View) BeginWrite(ctx context.Context, wr *access.Write) error {
	if p.Children != nil {
		if err := p.Children.BeginWrite(ctx, wr); err != nil {
			return err
		}
	}
	wr.Tracker = p.Run
	p.secrets.Add(wr.Object)
	p.secrets.PublicKind(wr.Kind)
	p.secrets.PublicNames(wr.Key.Namespace, wr.Key.Name)
	p.Brake.Writing(wr.Record.Object)
	return nil
}

// EndWrite records the write.
func (p *View) EndWrite(wr *access.Write, reply object.Object) {
	if reply != nil {
		p.saw(reply)
	}
	p.Brake.Wrote(wr.Record)
	p.Trace.Wrote(wr.Record)
	if !wr.DryRun {
		p.doubtElsewhere(wr)
	}
	if p.Primary != nil && reply != nil && !p.target.IsRemote() {
		p.Primary.Wrote(wr, reply)
	}
	if p.Children != nil && !wr.DryRun && wr.Record.Result != explain.Failed {
		p.Children.Wrote(wr, reply)
	}
}

// Refill lets the pass's own object keep its unsaved changes.
func (p *View) Refill(obj, fresh object.Object, stored bool) error {
	if p.Primary == nil || p.Primary.Working != obj || p.target.IsRemote() {
		return nil
	}
	return p.Primary.Rebase(fresh, stored)
}

// Unanswered leaves the create for the key's next pass to resolve.
func (p *View) Unanswered(create access.UnansweredCreate) {
	p.Memory.addUnanswered(unanswered{create, p.target, p.cluster})
}

// Secrets returns the values that must not appear in what the pass reports.
func (p *Pass) Secrets() *redact.Values { return p.secrets }
