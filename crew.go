package settle

import (
	"slices"
	"sync"
	"time"
)

// A crew is the goroutines that a shutdown waits for.
type crew struct {
	group sync.WaitGroup
	mu    sync.Mutex
	named []string
}

// start runs f in a goroutine. Unless name is empty, names lists it until it returns.
func (c *crew) start(name string, f func()) {
	if name == "" {
		c.group.Go(f)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.named = append(c.named, name)
	c.group.Go(func() {
		f()
		c.mu.Lock()
		defer c.mu.Unlock()
		at := slices.Index(c.named, name)
		c.named = slices.Delete(c.named, at, at+1)
	})
}

func (c *crew) names() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.named)
}

// wait reports whether every goroutine returned within limit.
func (c *crew) wait(limit time.Duration) bool {
	done := make(chan struct{})
	go func() {
		c.group.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
