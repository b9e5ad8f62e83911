package wire

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

var errMalformedJSON = errors.New("malformed JSON")

// A jsonCursor walks the outer levels of JSON text. Of a value that it skips it finds only the
// end, by quotes and brackets; whoever decodes the value validates it. Unlike jsontext.Decoder
// it has no limit on nesting, so an object that is too deep to decode can still be named, and
// does not fail the list or watch that carries it. BenchmarkJSON compares their speed.
//
// The first error sticks, and ends every loop.
type jsonCursor struct {
	w       *window
	at      int // offset in the window
	deepest int // the deepest nesting within any value skipped so far
	err     error
}

// A jsonSpan locates a value in the window. Unlike a slice it survives reads.
type jsonSpan struct{ from, to int }

func (c *jsonCursor) bytes(s jsonSpan) []byte { return c.w.bytes()[s.from:s.to:s.to] }

// consume drops the text before the cursor, which invalidates all spans.
func (c *jsonCursor) consume() {
	c.w.take(c.at)
	c.at = 0
}

// peek skips white space and returns the next byte, or zero after an error.
func (c *jsonCursor) peek() byte {
	for ; c.err == nil; c.at++ {
		if c.err = c.w.need(c.at + 1); c.err != nil {
			break
		}
		if b := c.w.bytes()[c.at]; !isJSONBlank(b) {
			return b
		}
	}
	return 0
}

func isJSONBlank(b byte) bool { return b == ' ' || b == '\n' || b == '\t' || b == '\r' }

// sees reports whether want comes next, and fails if not.
func (c *jsonCursor) sees(want byte) bool {
	if c.peek() != want && c.err == nil {
		c.err = fmt.Errorf("malformed JSON: expected %q", want)
	}
	return c.err == nil
}

func (c *jsonCursor) expect(want byte) {
	if c.sees(want) {
		c.at++
	}
}

func (c *jsonCursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// null skips a null if one comes next, and reports whether it did.
func (c *jsonCursor) null() bool {
	if c.peek() != 'n' {
		return false
	}
	if string(c.bytes(c.value())) != "null" {
		c.fail(errMalformedJSON)
	}
	return true
}

// next moves to element i of an array or object, and reports whether there is one. Null has none.
func (c *jsonCursor) next(i int, opener, closer byte) bool {
	if i == 0 {
		if c.null() {
			return false
		}
		c.expect(opener)
	}
	if c.peek() == closer {
		c.at++
		return false
	}
	if i > 0 {
		c.expect(',')
	}
	return c.err == nil
}

// members yields the name of each member of an object, which is valid until the
// window next reads. The loop's body must read or skip the member's value.
func (c *jsonCursor) members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := 0; c.next(i, '{', '}'); i++ {
			quoted := c.value()
			c.expect(':')
			if name := c.unquote(quoted); c.err != nil || !yield(name) {
				return
			}
		}
	}
}

// text reads a string. Null is empty.
func (c *jsonCursor) text() string {
	if c.null() {
		return ""
	}
	return string(c.unquote(c.value()))
}

func (c *jsonCursor) unquote(s jsonSpan) []byte {
	quoted := c.bytes(s)
	if len(quoted) < 2 || quoted[0] != '"' {
		c.fail(errors.New("malformed JSON: expected a string"))
		return nil
	}
	if text := quoted[1 : len(quoted)-1]; bytes.IndexByte(text, '\\') < 0 && utf8.Valid(text) {
		return text
	}
	text, err := jsontext.AppendUnquote(nil, quoted)
	if err != nil {
		c.fail(errMalformedJSON) // err would quote the text
	}
	return text
}

// integer reads a whole number. Null is zero.
func (c *jsonCursor) integer() int64 {
	if c.null() {
		return 0
	}
	n, err := strconv.ParseInt(string(c.bytes(c.value())), 10, 64)
	if err != nil {
		c.fail(errors.New("malformed JSON: expected an integer"))
	}
	return n
}

// object is value for what must be an object.
func (c *jsonCursor) object() jsonSpan {
	c.sees('{')
	return c.value()
}

// value skips one value and returns where it is, reading no further than its end.
func (c *jsonCursor) value() jsonSpan {
	first := c.peek()
	from := c.at
	if first == '{' || first == '[' || first == '"' {
		c.skipDelimited()
	} else {
		c.skipLiteral()
	}
	if c.err != nil {
		return jsonSpan{}
	}
	return jsonSpan{from, c.at}
}

func (c *jsonCursor) skipLiteral() {
	for from := c.at; c.err == nil; c.at++ {
		if c.err = c.w.need(c.at + 1); c.err != nil {
			return
		}
		if b := c.w.bytes()[c.at]; b == ',' || b == '}' || b == ']' || isJSONBlank(b) {
			if c.at == from {
				c.err = errors.New("malformed JSON: expected a value")
			}
			return
		}
	}
}

func (c *jsonCursor) skipDelimited() {
	depth, inString := 0, false
	for i := c.at; c.err == nil; c.err = c.w.more() {
		for data := c.w.bytes(); i < len(data); {
			if inString {
				quote := bytes.IndexByte(data[i:], '"')
				if quote < 0 {
					i = len(data)
					break
				}
				inString = endsInEscape(data[:i+quote])
				i += quote + 1
			} else {
				switch data[i] {
				case '"':
					inString = true
				case '{', '[':
					depth++
					c.deepest = max(c.deepest, depth)
				case '}', ']':
					depth--
				}
				i++
			}
			if depth == 0 && !inString {
				c.at = i
				return
			}
		}
	}
}

// endsInEscape reports whether text, which holds an opening quote, ends in an odd number of backslashes.
func endsInEscape(text []byte) (odd bool) {
	for i := len(text) - 1; text[i] == '\\'; i-- {
		odd = !odd
	}
	return odd
}
