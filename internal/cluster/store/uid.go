package store

import (
	"bytes"
	"math"

	"k8s.io/apimachinery/pkg/types"
)

// blankUID returns text with zeros in place of the UID, and where that is, or else text itself and zero.
// A UID does not compress, and the entry holds it anyway. A long text is not worth the copy.
func (s *scratch) blankUID(text []byte, uid types.UID) (_ []byte, at uint16) {
	if len(text) > math.MaxUint16 {
		return text, 0
	}
	found := bytes.Index(text, []byte(uid))
	if found <= 0 {
		return text, 0
	}
	s.blanked = append(s.blanked[:0], text...)
	clear(s.blanked[found : found+len(uid)])
	return s.blanked, uint16(found)
}

// restoreUID undoes blankUID for the text that w has expanded b to.
func (w *workspace) restoreUID(text []byte, b *blob, uid types.UID) []byte {
	if b.uidAt == 0 {
		return text
	}
	if b.role == leader { // its followers need it as it is
		w.texts[follower] = append(w.texts[follower][:0], text...)
		text = w.texts[follower]
	}
	copy(text[b.uidAt:], uid)
	return text
}
