package store

import (
	"math/bits"
	"slices"
)

// A blob is an immutable compressed text. Blobs form chains of at most three: a dictionary, which is
// plain, a delta against it, and a delta against that. They hold their bases by pointer, so the
// garbage collector frees a base with the last object that needs it.
type blob struct {
	data []byte
	tail *[]byte // the rest of data, if it was split
	base *blob
	size uint32 // of the text
	// uidAt is where the text has a blank in place of its entry's UID, or zero.
	uidAt uint16
	// edition numbers the dictionary at the end of the chain.
	edition uint8
	role    role
}

type role uint8

const (
	dictionary role = iota // plain text
	leader                 // a delta against a dictionary, or against nothing
	follower               // a delta against a leader
)

// newBlob copies delta. A long one is split in two, because the allocator would round it up by as
// much as a quarter, and data that does not compress would then cost more here than decoded.
func newBlob(role role, base *blob, size int, delta []byte) *blob {
	const splitAbove, pageSize = 2 << 10, 8 << 10
	b := &blob{base: base, size: uint32(size), role: role}
	if base != nil {
		b.edition = base.edition
	}
	if len(delta) > splitAbove {
		head := max(1<<(bits.Len(uint(len(delta)))-1), len(delta)/pageSize*pageSize)
		b.tail = new(slices.Clone(delta[head:]))
		delta = delta[:head]
	}
	b.data = slices.Clone(delta)
	return b
}

// stored is the number of bytes that the blob holds, its base aside.
func (b *blob) stored() int {
	if b.tail != nil {
		return len(b.data) + len(*b.tail)
	}
	return len(b.data)
}

// A workspace is memory that expanding blobs can reuse. Siblings tend to be read and written one
// after another, so it also remembers the leader that it expanded last.
type workspace struct {
	texts  [follower + 1][]byte
	leader *blob // whose text texts[leader] is
	delta  []byte
}

// expand returns the text of b, which is read-only, and valid until w is used again.
func (w *workspace) expand(b *blob) ([]byte, error) {
	if b == nil {
		return nil, nil
	}
	if b.role == dictionary {
		return b.data, nil
	}
	if b == w.leader {
		return w.texts[leader], nil
	}
	base, err := w.expand(b.base)
	if err != nil {
		return nil, err
	}
	delta := b.data
	if b.tail != nil {
		w.delta = append(append(w.delta[:0], b.data...), *b.tail...)
		delta = w.delta
	}
	text := slices.Grow(w.texts[b.role][:0], int(b.size))[:b.size]
	w.texts[b.role] = text
	err = applyDelta(text, base, delta)
	if b.role == leader {
		if w.leader = b; err != nil {
			w.leader = nil
		}
	}
	return text, err
}
