package store

import "time"

// streakPeriod is a pause between two misses that never ends a streak. Twice as long a one always
// does: an object that is read so rarely costs too little CPU to be worth its memory.
const streakPeriod = 5 * time.Second

// streaks count how often each entry has missed the hot set in quick succession. The counts are in
// the entries, so they cost nothing more however many objects are read. Times are on the set's clock.
type streaks struct {
	previous, current uint64 // when the last two periods began
	currentEnd        time.Time
}

// noteMiss extends or restarts e's streak, and returns when it last missed, if ever.
func (s *streaks) noteMiss(e *Entry, now uint64) (before uint64, repeated bool) {
	if late := -time.Until(s.currentEnd); s.currentEnd.IsZero() || late >= streakPeriod {
		s.previous, s.current, s.currentEnd = now, now, time.Now().Add(streakPeriod)
	} else if late >= 0 {
		s.previous, s.current, s.currentEnd = s.current, now, s.currentEnd.Add(streakPeriod)
	}
	before, repeated = now-uint64(uint32(now)-e.missed), e.streak > 0
	if before < s.previous {
		e.streak = 0
	}
	e.missed, e.streak = uint32(now), min(e.streak+1, frequentStreak)
	return before, repeated
}
