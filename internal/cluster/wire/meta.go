package wire

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"
)

// lastApplied is the annotation in which kubectl keeps a copy of the whole object.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Meta is the part of an object's metadata that identifies, orders and selects it.
// It does not alias the object's data.
type Meta struct {
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
	Generation      int64
	Terminating     bool
	Labels          []Label
	Owners          []types.UID
}

// Label is one of an object's labels.
type Label struct{ Key, Value string }

// Meta reads the metadata without decoding, or even checking, the rest.
func (o Object) Meta() (Meta, error) {
	var m Meta
	scan := m.scanJSON
	if o.Encoding == Protobuf {
		scan = m.scanProtobuf
	}
	if err := scan(o.Data); err != nil {
		return Meta{}, fmt.Errorf("reading an object's metadata: %w", err)
	}
	return m, nil
}

// MetadataOnly returns the object as a PartialObjectMetadata in the same encoding, less
// kubectl's last-applied-configuration annotation, which would give the body away.
func (o Object) MetadataOnly() (Object, error) {
	cut := metadataOnlyJSON
	if o.Encoding == Protobuf {
		cut = metadataOnlyProtobuf
	}
	data, err := cut(o.Data)
	if err != nil {
		return Object{}, fmt.Errorf("reading an object's metadata: %w", err)
	}
	return Object{Encoding: o.Encoding, Data: data}, nil
}

// DeeperThan reports whether JSON objects and arrays nest more than limit deep.
// Protobuf nests only as far as its Go type does.
func (o Object) DeeperThan(limit int) bool {
	if o.Encoding == Protobuf || len(o.Data) <= limit {
		return false
	}
	c := jsonCursor{w: windowOver(o.Data)}
	c.value()
	return c.deepest > limit
}
