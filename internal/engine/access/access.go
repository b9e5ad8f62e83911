// Package access reads and writes the objects of one cluster for a caller, who
// may track the reads, fence the writes and record both.
package access

import (
	"context"
	"log/slog"

	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

// MaxConflicts is how often one call tries again on fresh data.
const MaxConflicts = 10

// A Client is safe for concurrent use if its Caller is.
type Client struct {
	Cluster  *cluster.Cluster
	Operator string // the field manager of writes that name no other
	// Applier returns who in the operator applies, or "" if nobody else in it could. It may be nil.
	Applier func() string
	DryRun  bool // report each write, and store none
	Caller  Caller
	// Fence, if set, may refuse a write each time that it is about to be sent.
	Fence func() error
}

// A Caller is who a Client works for: a pass, or [Standalone].
type Caller interface {
	// BeginRead may refuse a read, and may give it a tracker.
	BeginRead(*Read) error
	// Found is called with each object that the read finds.
	Found(*Read, object.Object)
	// EndRead is called once for each read, also one that could not begin.
	EndRead(*Read)

	// BeginWrite may refuse a request, and may give it a tracker.
	BeginWrite(context.Context, *Write) error
	// EndWrite is called once for each request that BeginWrite allowed. reply is
	// nil unless the server returned an object.
	EndWrite(wr *Write, reply object.Object)
	// Refill is called before obj is overwritten with fresh, and may change fresh.
	// stored says whether the server holds fresh.
	Refill(obj, fresh object.Object, stored bool) error
	// Unanswered takes a create that may still be committed.
	Unanswered(UnansweredCreate)

	Logger() *slog.Logger
	// Secrets collects the values that must not appear in what the caller reports.
	Secrets() *redact.Values
}

// Standalone is the Caller of reads and writes outside a pass. It remembers only what must be masked.
type Standalone struct {
	Log    *slog.Logger
	Recent *redact.Recent // may be nil
}

// Found tells the pass in the read's context too, if there is one: it may read more than Recent holds.
func (s Standalone) Found(read *Read, obj object.Object) {
	if s.Recent.Add(obj, read.IsList); read.secrets != nil {
		read.secrets.Add(obj)
		read.secrets.Public(obj)
	}
}

func (Standalone) EndRead(read *Read) {
	if read.secrets != nil {
		read.secrets.PublicKind(read.Kind)
		read.secrets.PublicNames(read.Key.Namespace, read.Key.Name)
	}
}

func (s Standalone) BeginWrite(_ context.Context, wr *Write) error {
	s.Recent.Add(wr.Object, false)
	return nil
}

func (s Standalone) EndWrite(_ *Write, reply object.Object) { s.Recent.Add(reply, false) }
func (Standalone) BeginRead(*Read) error                    { return nil }
func (Standalone) Refill(_, _ object.Object, _ bool) error  { return nil }
func (Standalone) Unanswered(UnansweredCreate)              {}
func (s Standalone) Logger() *slog.Logger                   { return s.Log }
func (s Standalone) Secrets() *redact.Values                { return s.Recent.Named() }
