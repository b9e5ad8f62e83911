// Package queue decides which key runs next.
//
// A key waits at most once however often it is added, is handed to one worker
// at a time, and runs again if it was added while it ran.
package queue

import (
	"container/list"
	"sync"
	"time"
)

// A Lane is how urgently a key waits.
type Lane uint8

const (
	// Background is for start-up work, retries and rechecks.
	Background Lane = iota
	// Fresh is for changes that just happened.
	Fresh
)

// freshPerBackground is how many fresh keys may overtake a background one.
const freshPerBackground = 3

// Never is the delay of a key that should only run when it is added again.
const Never time.Duration = 1<<63 - 1

// An entry exists while its key waits, runs or has a timer.
type entry[K comparable] struct {
	key     K
	wanted  bool // it waits in lane, or will once it stops running
	lane    Lane
	place   *list.Element
	since   time.Time // when it became wanted
	started time.Time // zero unless running
	timer   *time.Timer
	due     time.Time
}

// A Queue is safe for concurrent use.
type Queue[K comparable] struct {
	mu        sync.Mutex
	ready     sync.Cond
	entries   map[K]*entry[K]
	running   map[K]*entry[K]
	lanes     [2]list.List
	overtaken int
	adds      uint64
	closed    bool
}

// New returns an empty queue.
func New[K comparable]() *Queue[K] {
	q := &Queue[K]{entries: map[K]*entry[K]{}, running: map[K]*entry[K]{}}
	q.ready.L = &q.mu
	return q
}

// Add makes key run as soon as its turn comes. It never demotes a waiting key.
func (q *Queue[K]) Add(key K, lane Lane) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.want(q.entry(key), lane)
	}
}

// AddAfter adds key to the background lane after delay, unless it starts a run
// before then. Of several delays the earliest holds.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || delay == Never {
		return
	}
	e, due := q.entry(key), time.Now().Add(delay)
	if e.timer != nil && !due.Before(e.due) {
		return
	}
	e.stopTimer()
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if e.timer == timer {
			e.timer = nil
			q.want(e, Background)
		}
	})
	e.timer, e.due = timer, due
}

// Get blocks until a key may run, and says how long it waited. The caller must
// call Done with it. Once the queue is closed, ok is false.
func (q *Queue[K]) Get() (key K, waited time.Duration, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.closed && q.lanes[Fresh].Len()+q.lanes[Background].Len() == 0 {
		q.ready.Wait()
	}
	if q.closed {
		return key, 0, false
	}
	lane := &q.lanes[q.nextLane()]
	e := lane.Remove(lane.Front()).(*entry[K])
	e.stopTimer()
	e.wanted, e.place, e.started = false, nil, time.Now()
	q.running[e.key] = e
	return e.key, e.started.Sub(e.since), true
}

// Done ends the run of a key that Get returned.
func (q *Queue[K]) Done(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.running[key]
	delete(q.running, key)
	e.started = time.Time{}
	switch {
	case e.wanted:
		q.enqueue(e)
	case e.timer == nil:
		delete(q.entries, key)
	}
}

// Close releases every Get and stops every timer. Runs under way may still end.
func (q *Queue[K]) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	for _, e := range q.entries {
		e.stopTimer()
	}
	q.ready.Broadcast()
}

// Waiting returns how many keys could run now.
func (q *Queue[K]) Waiting() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lanes[Fresh].Len() + q.lanes[Background].Len()
}

// Stats is a queue at one moment.
type Stats[K comparable] struct {
	Fresh, Background int                 // keys waiting in each lane
	Running           map[K]time.Duration // for how long
	Adds              uint64              // ever, not counting merged ones
}

// Stats describes the queue now.
func (q *Queue[K]) Stats() Stats[K] {
	q.mu.Lock()
	defer q.mu.Unlock()
	running := make(map[K]time.Duration, len(q.running))
	for key, e := range q.running {
		running[key] = time.Since(e.started)
	}
	return Stats[K]{Fresh: q.lanes[Fresh].Len(), Background: q.lanes[Background].Len(), Running: running, Adds: q.adds}
}

// Find says for how long key has been running, whether it waits for a worker, and when its delay ends.
func (q *Queue[K]) Find(key K) (running time.Duration, waiting bool, due time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[key]
	if e == nil {
		return 0, false, due
	}
	if !e.started.IsZero() {
		running = max(time.Since(e.started), 1)
	}
	if e.timer != nil {
		due = e.due
	}
	return running, e.wanted, due
}

func (q *Queue[K]) entry(key K) *entry[K] {
	e := q.entries[key]
	if e == nil {
		e = &entry[K]{key: key}
		q.entries[key] = e
	}
	return e
}

func (q *Queue[K]) want(e *entry[K], lane Lane) {
	switch {
	case !e.wanted:
		e.wanted, e.since = true, time.Now()
		q.adds++
	case lane <= e.lane:
		return
	case e.place != nil:
		q.lanes[e.lane].Remove(e.place)
	}
	e.lane = lane
	if e.started.IsZero() {
		q.enqueue(e)
	}
}

func (q *Queue[K]) enqueue(e *entry[K]) {
	e.place = q.lanes[e.lane].PushBack(e)
	q.ready.Signal()
}

func (q *Queue[K]) nextLane() Lane {
	switch {
	case q.lanes[Background].Len() == 0:
		return Fresh
	case q.lanes[Fresh].Len() > 0 && q.overtaken < freshPerBackground:
		q.overtaken++
		return Fresh
	}
	q.overtaken = 0
	return Background
}

func (e *entry[K]) stopTimer() {
	if e.timer != nil {
		e.timer.Stop()
		e.timer = nil
	}
}
