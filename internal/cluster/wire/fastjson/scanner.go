package fastjson

import (
	"encoding/binary"
	"math/bits"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/settle-k8s/settle/internal/cluster/wire/strpack"
)

// maxDepth is far beyond what objects need, and well within what apimachinery accepts.
const maxDepth = 1000

// A scanner reads and validates compact JSON. Once it has declined it is at the end, which ends every loop.
type scanner struct {
	data     []byte
	at       int
	depth    int
	declined bool
	unquoted []byte // the latest string that was not plain
	strings  strpack.Packer
}

func (s *scanner) decline() { s.declined, s.at = true, len(s.data) }

func (s *scanner) declineIf(err error) {
	if err != nil {
		s.decline()
	}
}

// peek returns the next byte, or zero at the end.
func (s *scanner) peek() byte {
	if s.at < len(s.data) {
		return s.data[s.at]
	}
	return 0
}

// accept passes b if it comes next.
func (s *scanner) accept(b byte) bool {
	if at := s.at; uint(at) < uint(len(s.data)) && s.data[at] == b {
		s.at = at + 1
		return true
	}
	return false
}

func (s *scanner) expect(b byte) {
	if !s.accept(b) {
		s.decline()
	}
}

// keyword passes word if it comes next.
func (s *scanner) keyword(word string) bool {
	if rest := s.data[s.at:]; len(rest) < len(word) || string(rest[:len(word)]) != word {
		return false
	}
	s.at += len(word)
	return true
}

func (s *scanner) null() bool { return s.peek() == 'n' && s.keyword("null") }

func (s *scanner) boolean() bool {
	if s.keyword("true") {
		return true
	}
	if !s.keyword("false") {
		s.decline()
	}
	return false
}

// enter opens an object or an array, and reports whether it has a first item.
func (s *scanner) enter(opener, closer byte) bool {
	if !s.accept(opener) || s.depth == maxDepth {
		s.decline()
		return false
	}
	if s.accept(closer) {
		return false
	}
	s.depth++
	return true
}

// next reports whether another item follows, and otherwise closes the object or array.
func (s *scanner) next(closer byte) bool {
	if s.accept(',') {
		return true
	}
	s.depth--
	s.expect(closer)
	return false
}

// name is text for a member's name and colon.
func (s *scanner) name() []byte {
	name := s.text()
	s.expect(':')
	return name
}

// string is text for a result that lasts.
func (s *scanner) string() string { return s.strings.String(s.text()) }

// text reads a string. The result is valid until the next one.
func (s *scanner) text() []byte {
	data, from := s.data, s.at+1
	if from > len(data) || data[from-1] != '"' {
		s.decline()
		return nil
	}
	end := from
	for ; end+8 <= len(data); end += 8 {
		if special := specialBytes(binary.LittleEndian.Uint64(data[end : end+8])); special != 0 {
			if end += bits.TrailingZeros64(special) / 8; data[end] == '"' {
				s.at = end + 1
				return data[from:end]
			}
			break
		}
	}
	s.at = from
	return s.unquote()
}

// specialBytes sets the high bit of the first byte in w that is not ASCII which stands for itself
// in a string, and maybe those of later bytes.
func specialBytes(w uint64) uint64 {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	// Subtracting sets the high bit of a byte that was lower. A borrow spoils only later bytes.
	return (w | (w - ones*' ') | ((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones)) & highs
}

// unquote reads the rest of a string that has escapes, is not ASCII or ends with the data.
func (s *scanner) unquote() []byte {
	end := s.at
	for ; end < len(s.data) && s.data[end] != '"'; end++ {
		if s.data[end] == '\\' {
			end++
		}
	}
	if end >= len(s.data) {
		s.decline()
		return nil
	}
	var err error
	s.unquoted, err = jsontext.AppendUnquote(s.unquoted[:0], s.data[s.at-1:end+1])
	s.at = end + 1
	s.declineIf(err)
	return s.unquoted
}

func (s *scanner) number() []byte {
	from := s.at
	s.accept('-')
	if !s.accept('0') {
		s.digits()
	}
	if s.accept('.') {
		s.digits()
	}
	if s.accept('e') || s.accept('E') {
		if !s.accept('+') {
			s.accept('-')
		}
		s.digits()
	}
	return s.data[from:s.at]
}

func (s *scanner) digits() {
	from := s.at
	for s.peek() >= '0' && s.peek() <= '9' {
		s.at++
	}
	if s.at == from {
		s.decline()
	}
}

// raw passes any value, and returns it as it was written.
func (s *scanner) raw() []byte {
	from := s.at
	s.skip()
	return s.data[from:s.at:s.at]
}

func (s *scanner) skip() {
	switch s.peek() {
	case '{':
		for more := s.enter('{', '}'); more; more = s.next('}') {
			s.name()
			s.skip()
		}
	case '[':
		for more := s.enter('[', ']'); more; more = s.next(']') {
			s.skip()
		}
	case '"':
		s.text()
	case 't', 'f':
		s.boolean()
	default:
		if !s.null() {
			s.number()
		}
	}
}
