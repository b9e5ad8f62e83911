package controller

import (
	"slices"
	"sync"
	"time"
)

// A WorkerGroup is the goroutines that a shutdown waits for. The zero value is ready.
type WorkerGroup struct {
	group sync.WaitGroup
	mu    sync.Mutex
	named []string
}

// Go runs f in a goroutine. Unless name is empty, Names lists it until it returns.
func (g *WorkerGroup) Go(name string, f func()) {
	if name == "" {
		g.group.Go(f)
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.named = append(g.named, name)
	g.group.Go(func() {
		f()
		g.mu.Lock()
		defer g.mu.Unlock()
		at := slices.Index(g.named, name)
		g.named = slices.Delete(g.named, at, at+1)
	})
}

// Names returns those of the named goroutines that are running.
func (g *WorkerGroup) Names() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.named)
}

// Wait reports whether every goroutine returned within limit.
func (g *WorkerGroup) Wait(limit time.Duration) bool {
	done := make(chan struct{})
	go func() {
		g.group.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
