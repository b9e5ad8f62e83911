package controller

import (
	"sync"
	"time"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// minResync keeps one bad object from running all keys without pause.
const minResync = time.Minute

// A resync runs every key of a runner in the background, for changes that could not be mapped to keys.
type resync struct {
	runner *Runner

	mu   sync.Mutex
	due  bool
	last time.Time
}

// request returns at once. Requests within minResync of the last run share the next.
func (s *resync) request() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.due {
		s.due = true
		time.AfterFunc(time.Until(s.last.Add(minResync)), s.run)
	}
}

func (s *resync) run() {
	s.mu.Lock()
	s.due, s.last = false, time.Now()
	s.mu.Unlock()
	s.runner.job.keys(func(key object.Key) {
		s.runner.brake.Woken(key, explain.WhyRecheck, cache.Change{})
		s.runner.queue.Add(key, queue.Background)
	})
}
