package store

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"slices"
)

// A delta rebuilds a text from a base. It is LZ77 with the base as history, and a run of steps:
//
//	uvarint  number of literal bytes, which follow; a delta may end here
//	uvarint  length of a copy, shifted left by two, plus its source
//	varint   fromBase: how far from the expected place the copy starts
//	uvarint  fromSelf: how far back in the text the copy starts
//
// The expected place is where the base would go on if the literals had replaced as many of its bytes.
// That is how replicas differ (names, UIDs, times), so most steps cost two or three bytes.
// General-purpose compressors take a base too, but build tables for it that are many times its size,
// and here every few objects have a base of their own.
const (
	fromExpected = iota
	fromBase
	fromSelf
)

const (
	wordSize    = 8
	hashedBytes = 6 // also the shortest copy that pays for itself
	minExpected = 4 // the same, from the expected place
	// A copy from the expected place that is this long is taken without looking for a better one.
	goodEnough    = 16
	maxTableBits  = 14
	selfTableBits = 10
)

var errCorrupt = errors.New("the stored form is corrupt")

// A reference is a base prepared for making deltas against.
type reference struct {
	text  []byte
	table []uint16 // hash of a word to a place where it occurs
	shift uint8    // what takes a hash to its place in the table
}

// reset indexes every stride'th place of text. Matches are extended backwards, so a wider stride
// misses only short ones.
func (r *reference) reset(text []byte, stride int) {
	tableBits := min(bits.Len(uint(len(text)/stride))+1, maxTableBits)
	table, shift := slices.Grow(r.table[:0], 1<<tableBits)[:1<<tableBits], uint8(64-tableBits)
	clear(table)
	for i := min(len(text)-wordSize, math.MaxUint16); i >= 0; i -= stride {
		table[hashWord(word(text, i))>>(shift&63)] = uint16(i)
	}
	r.text, r.table, r.shift = text, table, shift
}

func word(text []byte, at int) uint64 { return binary.LittleEndian.Uint64(text[at : at+wordSize]) }

// startsWith reports whether text has the first n bytes of w at a place.
func startsWith(text []byte, at int, w uint64, n int) bool {
	return at+wordSize <= len(text) && (word(text, at)^w)<<(8*(wordSize-n)) == 0
}

func hashWord(w uint64) uint64 {
	const golden = 0x9e3779b97f4a7c15
	return w << (8 * (wordSize - hashedBytes)) * golden
}

// A match is a stretch of the text that can be copied from origin[at:].
type match struct{ source, at, length int }

// appendDelta appends the delta that turns the reference into text. It gives up, and reports
// false, once that is longer than limit.
func (r *reference) appendDelta(delta, text []byte, limit int) (_ []byte, ok bool) {
	var seen [1 << selfTableBits]uint32
	base, table, shift := r.text, r.table, r.shift&63
	done, resume := 0, 0 // where the last copy ended in the text, and where that is in the base
	for i := 0; i+wordSize <= len(text); {
		w := word(text, i)
		var best match
		if at := resume + i - done; startsWith(base, at, w, minExpected) {
			best = match{fromExpected, at, commonPrefix(base[at:], text[i:])}
		}
		if best.length < goodEnough {
			hash := hashWord(w)
			if at := int(table[hash>>shift]); startsWith(base, at, w, hashedBytes) {
				if n := commonPrefix(base[at:], text[i:]); n > best.length+2 {
					best = match{fromBase, at, n}
				}
			}
			own := &seen[hash>>(64-selfTableBits)]
			if at := int(*own); startsWith(text[:i], at, w, hashedBytes) {
				if n := commonPrefix(text[at:i], text[i:]); n > best.length+2 {
					best = match{fromSelf, at, n}
				}
			}
			*own = uint32(i)
		}
		if best.length == 0 {
			i += 1 + min((i-done)>>6, 16) // hurry through what does not compress
			continue
		}

		origin := base
		if best.source == fromSelf {
			origin = text
		}
		for i > done && best.at > 0 && origin[best.at-1] == text[i-1] {
			i, best.at, best.length = i-1, best.at-1, best.length+1
		}
		expected := resume + i - done
		delta = appendLiteral(delta, text[done:i])
		delta = binary.AppendUvarint(delta, uint64(best.length<<2|best.source))
		resume = best.at + best.length
		switch best.source {
		case fromBase:
			delta = binary.AppendVarint(delta, int64(best.at-expected))
		case fromSelf:
			delta = binary.AppendUvarint(delta, uint64(i-best.at))
			resume = expected + best.length
		}
		if len(delta) > limit {
			return delta, false
		}
		i += best.length
		done = i
	}
	if done < len(text) {
		delta = appendLiteral(delta, text[done:])
	}
	return delta, len(delta) <= limit
}

func appendLiteral(delta, literal []byte) []byte {
	return append(binary.AppendUvarint(delta, uint64(len(literal))), literal...)
}

func commonPrefix(a, b []byte) int {
	const block = 128 // long enough for the runtime's vector comparison to pay
	n, limit := 0, min(len(a), len(b))
	for n+wordSize <= limit {
		if diff := word(a, n) ^ word(b, n); diff != 0 {
			return n + bits.TrailingZeros64(diff)/8
		}
		if n += wordSize; n == block/2 {
			for n+block <= limit && string(a[n:n+block]) == string(b[n:n+block]) {
				n += block
			}
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

// applyDelta fills text, which has the size of the original.
func applyDelta(text, base, delta []byte) error {
	done, expected := 0, 0
	for at := 0; at < len(delta); {
		var literal, step, argument uint64
		if literal, at = uvarint(delta, at); at > len(delta) || literal > uint64(min(len(delta)-at, len(text)-done)) {
			return errCorrupt
		}
		copyAtLeast(text[done:], delta[at:], int(literal))
		done, expected, at = done+int(literal), expected+int(literal), at+int(literal)
		if at == len(delta) {
			break
		}

		if step, at = uvarint(delta, at); step&3 != fromExpected {
			argument, at = uvarint(delta, at)
		}
		if at > len(delta) || step>>2 > uint64(len(text)-done) {
			return errCorrupt
		}
		length := int(step >> 2)
		switch step & 3 {
		case fromExpected, fromBase:
			expected += int(argument>>1) ^ -int(argument&1) // as binary.Varint
			if expected < 0 || expected > len(base)-length {
				return errCorrupt
			}
			copyAtLeast(text[done:], base[expected:], length)
		case fromSelf:
			if argument == 0 || argument > uint64(done) {
				return errCorrupt
			}
			from := done - int(argument)
			copyAtLeast(text[done:], text[from:], length)
			// A copy may overlap its own output, which then repeats.
			for to, end := done+int(argument), done+length; to < end; {
				to += copy(text[to:end], text[from:to])
			}
		default:
			return errCorrupt
		}
		done, expected = done+length, expected+length
	}
	if done != len(text) {
		return errCorrupt
	}
	return nil
}

// uvarint returns the number at a place in data, and the place after it. That is beyond the end if there is none.
func uvarint(data []byte, at int) (value uint64, next int) {
	for shift := 0; at < len(data); shift += 7 {
		b := data[at]
		at++
		if value |= uint64(b&0x7f) << shift; b < 0x80 {
			return value, at
		}
	}
	return 0, len(data) + 1
}

// copyAtLeast copies n bytes, and maybe more. Most copies are short, and one of a fixed size is a single move.
func copyAtLeast(to, from []byte, n int) {
	const short = 16
	if n <= short && len(to) >= short && len(from) >= short {
		*(*[short]byte)(to) = [short]byte(from)
	} else {
		copy(to, from[:n])
	}
}
