package wire

import (
	"bytes"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errNotAList = errors.New("it is not a list")

// readJSONList passes on each item of a list. The members come in any order:
// a list of custom resources has its metadata last.
func readJSONList(w *window, each func(Object) error) (metav1.ListMeta, error) {
	var listMeta metav1.ListMeta
	hasItems := false
	c := jsonCursor{w: w}
	for name := range c.members() {
		switch string(name) {
		case "items":
			hasItems = true
			c.items(each)
		case "metadata":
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
	for name := range c.members() {
		switch string(name) {
		case "type":
			typeAt = c.value()
		case "object":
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
	c.sees('{')
	for name := range c.members() {
		switch value := c.bytes(c.value()); string(name) {
		case "kind":
			if hasKind = string(value) == `"Status"`; !hasKind {
				return false, c.err
			}
		case "apiVersion": // another group may have a kind of that name
			if string(value) != `"v1"` && string(value) != `"meta.k8s.io/v1"` {
				return false, c.err
			}
		}
	}
	return hasKind, c.err
}
