package wire

import (
	"bytes"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errNotAList = errors.New("it is not a list")

// A jsonCursor walks the outer levels of a JSON stream. Of the values within
// it finds only where they end, at any depth of nesting; whoever decodes one
// validates it. The first error sticks, and ends every loop.
type jsonCursor struct {
	w   *window
	at  int // offset in the window
	err error
}

// A jsonSpan locates a value in the window. Unlike a slice it survives reads.
type jsonSpan struct{ from, to int }

func (c *jsonCursor) bytes(s jsonSpan) []byte { return c.w.bytes()[s.from:s.to:s.to] }

// consume drops what the cursor has passed, which voids all spans.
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

// next moves to element i of an array or object, and reports whether there is one.
func (c *jsonCursor) next(i int, opener, closer byte) bool {
	if i == 0 {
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

// name reads a member's name and colon. The result has its quotes, and is valid until the next read.
func (c *jsonCursor) name() []byte {
	if !c.sees('"') {
		return nil
	}
	name := c.value()
	c.expect(':')
	return c.bytes(name)
}

// object is value for what must be an object.
func (c *jsonCursor) object() jsonSpan {
	c.sees('{')
	return c.value()
}

// value passes one value, reading no further than its end.
func (c *jsonCursor) value() jsonSpan {
	first := c.peek()
	from := c.at
	if first == '{' || first == '[' || first == '"' {
		c.passDelimited()
	} else {
		c.passLiteral()
	}
	if c.err != nil {
		return jsonSpan{}
	}
	return jsonSpan{from, c.at}
}

func (c *jsonCursor) passLiteral() {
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

func (c *jsonCursor) passDelimited() {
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

// readJSONList passes on each item of a list. The members come in any order:
// a list of custom resources has its metadata last.
func readJSONList(w *window, each func(Object) error) (metav1.ListMeta, error) {
	var listMeta metav1.ListMeta
	hasItems := false
	c := jsonCursor{w: w}
	for i := 0; c.next(i, '{', '}'); i++ {
		switch string(c.name()) {
		case `"items"`:
			hasItems = true
			c.items(each)
		case `"metadata"`:
			if value := c.value(); c.err == nil {
				c.err = unmarshalMessage(Object{Encoding: JSON, Data: c.bytes(value)}, &listMeta)
			}
		default:
			c.value()
		}
	}
	if c.err == nil && !hasItems && listMeta.ResourceVersion == "" {
		c.err = errNotAList
	}
	c.consume()
	return listMeta, c.err
}

func (c *jsonCursor) items(each func(Object) error) {
	if c.peek() == 'n' { // null
		c.value()
		return
	}
	for i := 0; c.next(i, '[', ']'); i++ {
		c.consume()
		if item := c.object(); c.err == nil {
			c.err = each(Object{Encoding: JSON, Data: c.bytes(item)})
		}
	}
}

// readJSONEvent reads the next event of a watch. ok is false at a clean end.
func readJSONEvent(w *window) (eventType []byte, obj Object, ok bool, err error) {
	for !w.atEnd() && len(w.bytes()) > 0 && isJSONBlank(w.bytes()[0]) {
		w.take(1)
	}
	if w.atEnd() {
		return nil, Object{}, false, nil
	}
	var typeAt, objectAt jsonSpan
	c := jsonCursor{w: w}
	for i := 0; c.next(i, '{', '}'); i++ {
		switch string(c.name()) {
		case `"type"`:
			typeAt = c.value()
		case `"object"`:
			objectAt = c.object()
		default:
			c.value()
		}
	}
	if c.err != nil {
		return nil, Object{}, false, c.err
	}
	if objectAt == (jsonSpan{}) {
		return nil, Object{}, false, errors.New("an event has no object")
	}
	eventType, obj = bytes.Trim(c.bytes(typeAt), `"`), Object{Encoding: JSON, Data: c.bytes(objectAt)}
	c.consume()
	return eventType, obj, true, nil
}

// isJSONStatus reports whether body is a Status. It looks no further than it must.
func isJSONStatus(body []byte) (bool, error) {
	hasKind := false
	c := jsonCursor{w: windowOver(body)}
	for i := 0; c.next(i, '{', '}'); i++ {
		name := c.name()
		switch value := c.bytes(c.value()); string(name) {
		case `"kind"`:
			if hasKind = string(value) == `"Status"`; !hasKind {
				return false, c.err
			}
		case `"apiVersion"`: // another group may have a kind of that name
			if string(value) != `"v1"` && string(value) != `"meta.k8s.io/v1"` {
				return false, c.err
			}
		}
	}
	return hasKind, c.err
}
