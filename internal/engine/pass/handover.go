package pass

import "time"

// UnansweredUntil returns when the last of the key's unanswered creates can no longer be committed. It is zero if there is none.
func (m *Memory) UnansweredUntil() (until time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, create := range m.unanswered {
		if create.Until().After(until) {
			until = create.Until()
		}
	}
	return until
}
