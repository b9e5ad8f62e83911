package roles

import (
	"context"
	"slices"
	"sync"
)

// maxOvertakes is how many urgent runs may start in a row while another waits.
const maxOvertakes = 3

// slots bound the runs of all kinds.
type slots struct {
	mu           sync.Mutex
	free         int
	urgent, rest []chan struct{} // those who wait, oldest first
	overtakes    int
}

// take waits for a slot, which the caller must give back unless there is an error.
func (s *slots) take(ctx context.Context, urgent bool) error {
	line, turn := &s.rest, make(chan struct{})
	if urgent {
		line = &s.urgent
	}
	s.mu.Lock()
	*line = append(*line, turn)
	s.handOutLocked()
	s.mu.Unlock()
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(*line, turn); i >= 0 {
		*line = slices.Delete(*line, i, i+1)
	} else { // its turn came meanwhile
		s.free++
		s.handOutLocked()
	}
	return ctx.Err()
}

func (s *slots) give() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free++
	s.handOutLocked()
}

func (s *slots) handOutLocked() {
	for ; s.free > 0 && len(s.urgent)+len(s.rest) > 0; s.free-- {
		line := &s.urgent
		if s.overtakes++; len(s.rest) == 0 {
			s.overtakes = 0
		} else if len(s.urgent) == 0 || s.overtakes > maxOvertakes {
			line, s.overtakes = &s.rest, 0
		}
		close((*line)[0])
		*line = (*line)[1:]
	}
}
