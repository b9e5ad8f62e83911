package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/types"
)

func (m *Meta) scanJSON(object []byte) error {
	c := &jsonCursor{w: windowOver(object)}
	return eachJSONMetadataField(c, func(name []byte) {
		switch string(name) {
		case "name":
			m.Name = c.text()
		case "namespace":
			m.Namespace = c.text()
		case "uid":
			m.UID = types.UID(c.text())
		case "resourceVersion":
			m.ResourceVersion = c.text()
		case "generation":
			m.Generation = c.integer()
		case "deletionTimestamp":
			m.Terminating = string(c.bytes(c.value())) != "null"
		case "labels":
			for key := range c.members() {
				m.Labels = append(m.Labels, Label{string(key), c.text()})
			}
		case "ownerReferences":
			for i := 0; c.next(i, '[', ']'); i++ {
				m.Owners = append(m.Owners, ownerUID(c))
			}
		default:
			c.value()
		}
	})
}

func ownerUID(c *jsonCursor) (uid types.UID) {
	for name := range c.members() {
		if string(name) == "uid" {
			uid = types.UID(c.text())
		} else {
			c.value()
		}
	}
	return uid
}

func metadataOnlyJSON(object []byte) ([]byte, error) {
	var fields [][]byte
	c := &jsonCursor{w: windowOver(object)}
	err := eachJSONMetadataField(c, func(name []byte) {
		if string(name) != "annotations" {
			fields = append(fields, encodeMember(name, c.bytes(c.value())))
			return
		}
		var kept [][]byte
		for key := range c.members() {
			if value := c.bytes(c.value()); string(key) != lastApplied {
				kept = append(kept, encodeMember(key, value))
			}
		}
		if len(kept) > 0 {
			fields = append(fields, fmt.Appendf(nil, `"annotations":{%s}`, bytes.Join(kept, []byte(","))))
		}
	})
	const partial = `{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":{%s}}`
	return fmt.Appendf(nil, partial, bytes.Join(fields, []byte(","))), err
}

func encodeMember(name, value []byte) []byte {
	member, _ := jsontext.AppendQuote(make([]byte, 0, len(name)+len(`"":`)+len(value)), name) // the cursor found it to be valid UTF-8
	return append(append(member, ':'), value...)
}

// eachJSONMetadataField has visit read or skip each field of an object's metadata. It reads no further than that.
func eachJSONMetadataField(c *jsonCursor, visit func(name []byte)) error {
	for name := range c.members() {
		if string(name) != "metadata" {
			c.value()
			continue
		}
		for field := range c.members() {
			if visit(field); c.err != nil {
				return fmt.Errorf("metadata.%s: %w", field, malformedIfCut(c.err))
			}
		}
		break
	}
	return malformedIfCut(c.err)
}

// malformedIfCut keeps an object that ends early from being mistaken for a broken connection.
func malformedIfCut(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errMalformedJSON
	}
	return err
}
