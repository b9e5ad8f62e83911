package fastjson

import (
	"encoding/binary"
	"math/bits"

	"github.com/go-json-experiment/json/jsontext"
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
	if s.peek() != b {
		return false
	}
	s.at++
	return true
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

// text reads a string. The result is valid until the next one.
func (s *scanner) text() []byte {
	s.expect('"')
	rest := s.data[s.at:]
	if n := plainPrefix(rest); n < len(rest) && rest[n] == '"' {
		s.at += n + 1
		return rest[:n]
	}
	return s.unquote()
}

// plainPrefix returns how many bytes at the start of text are ASCII that stands for itself in a string.
func plainPrefix(text []byte) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(text); n += 8 {
		// Subtracting sets the high bit of a byte that was lower. A borrow spoils only later bytes.
		w := binary.LittleEndian.Uint64(text[n:])
		if special := (w | (w - ones*' ') | ((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones)) & highs; special != 0 {
			return n + bits.TrailingZeros64(special)/8
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] < 0x80 && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

// unquote reads the rest of a string that has escapes or is not ASCII.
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
