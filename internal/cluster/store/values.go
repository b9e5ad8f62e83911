package store

// IndexValues returns the values that an index files e under, which the caller must
// not change. ok is false if the index has no answer for e.
func (e *Entry) IndexValues(index string) (values []string, ok bool) {
	n := e.note(index)
	if n == nil || n.err != nil {
		return nil, false
	}
	return n.values, true
}

// Size estimates the bytes that e holds by itself, less what it shares with other entries.
func (e *Entry) Size() int { return e.footprint() }
