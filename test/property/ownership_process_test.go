package property

import (
	"context"
	"fmt"
	"hash/fnv"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

const (
	maxBackoff = 10 * time.Second
	// maxWrites is far more than any story needs, and ends a loop that would hold up the clock.
	maxWrites = 3000
)

// A process is one life of the operator.
type process struct {
	traffic *faults.Injector
	ctx     context.Context // ends when it is stopped, or crashes
	cancel  context.CancelFunc
	result  chan error
}

// A mishap is a fault in one of the operator's writes.
type mishap string

const (
	crashBefore mishap = "the operator crashes before"
	crashAfter  mishap = "the operator crashes after"
	serverError mishap = "the server fails"
	lostReply   mishap = "the reply is lost to"
)

// A fuse counts the operator's writes, through all its lives, up to the one that is due a mishap.
type fuse struct {
	mu          sync.Mutex
	writes, due int
	mishap      mishap
}

func (f *fuse) light(writes int, m mishap) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.due, f.mishap = f.writes+writes, m
}

func (f *fuse) burn() (writes int, m mishap) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.writes++; f.writes == f.due {
		m = f.mishap
	}
	return f.writes, m
}

func (c *ownershipCase) startOperator() {
	if c.process != nil {
		return
	}
	c.tell("the operator starts")
	p := &process{traffic: faults.New(), result: make(chan error, 1)}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	notEvents := func(r faults.Request) bool { return r.Resource != "events" }
	p.traffic.Always(faults.Match{Verb: faults.Write, If: notEvents}, faults.OnArrival(func(r faults.Request) { c.beforeWrite(p, r) }))
	cfg := p.traffic.Wrap(c.server.Config())
	cfg.UserAgent = "operator"
	manager, err := settle.NewManager(cfg, settle.Options{Name: "operator", Scheme: c.scheme, Logger: slog.New(slog.DiscardHandler)})
	c.ok(err)
	for _, name := range controllers() {
		c.ok(settle.Register(manager, scripted{name, c.model, p.traffic.Severed}.controller()))
	}
	c.process = p
	go func() { p.result <- manager.Run(p.ctx) }()
}

// beforeWrite makes a write take time, so that others can come between two of them, and may have it go wrong.
func (c *ownershipCase) beforeWrite(p *process, r faults.Request) {
	latency := fnv.New32a()
	_, _ = fmt.Fprint(latency, c.seed, r.Path, r.Query.Get("fieldManager"), time.Now().UnixNano())
	if time.Sleep(time.Duration(1000+latency.Sum32()%60_000) * time.Microsecond); p.traffic.Severed() {
		return
	}
	writes, m := c.fuse.burn()
	if writes > maxWrites {
		c.model.locked(func() {
			c.model.failLocked(ref{}, "The operator never stops writing: its latest write is to %s.", r.Path)
		})
		p.crash()
	}
	if m == "" {
		return
	}
	c.tell("%s: %s %s", m, r.Verb, r.Path)
	c.tally.add(string(m) + " a write")
	this := faults.Match{If: func(other faults.Request) bool { return other.Serial == r.Serial }}
	switch m {
	case crashBefore:
		p.crash()
	case crashAfter:
		p.traffic.Once(this, faults.After(func(faults.Request) { p.crash() }))
	case serverError:
		p.traffic.Once(this, faults.Fail(http.StatusInternalServerError))
	case lostReply:
		p.traffic.Once(this, faults.LoseReply())
	}
}

func (p *process) crash() {
	p.traffic.Sever()
	p.cancel()
}

// stopOperator returns once the process has ended, so that two never overlap.
func (c *ownershipCase) stopOperator() {
	if p := c.process; p != nil {
		p.cancel()
		if err := <-p.result; err != nil && !p.traffic.Severed() {
			c.Error(err)
		}
		p.traffic.Sever()
		c.process = nil
	}
}

// wait lets time pass. An operator that crashes meanwhile is started again.
func (c *ownershipCase) wait(d time.Duration) {
	for end := time.After(d); ; {
		var crashed <-chan struct{}
		if c.process != nil {
			crashed = c.process.ctx.Done()
		}
		select {
		case <-end:
			c.check()
			return
		case <-crashed:
			c.check()
			c.stopOperator()
			time.Sleep(time.Second)
			c.startOperator()
		}
	}
}
