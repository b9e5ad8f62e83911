package store

import (
	"errors"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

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

// Encoding returns the way in which the object is written.
func (e *Entry) Encoding() wire.Encoding { return e.encoding }

// HasContent reports whether e can be decoded.
func (e *Entry) HasContent() bool { return e.refusal() == nil }

var errNotHeld = errors.New("this version is no longer held")

// Outline returns e without its content. It answers queries as e does, but cannot be decoded. e may be nil.
func (s *Store) Outline(e *Entry) *Entry {
	if e == nil {
		return nil
	}
	outline := &Entry{
		id: e.id, tags: e.tags, encoding: e.encoding, terminating: e.terminating,
		namespaceEnd: e.namespaceEnd, nameEnd: e.nameEnd, uidEnd: e.uidEnd, versionEnd: e.versionEnd,
	}
	outline.notes.Store(&note{err: s.objectError(e, errNotHeld), next: e.notes.Load()})
	return outline
}
