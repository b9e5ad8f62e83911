package intent

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/patch"
)

// A child's stamp lists the fields that were set, each as a few bytes of the hash of
// its path. How those are computed is stored in clusters, and must never change.
const (
	hashBytes = 5
	// maxPaths keeps the stamp of a huge child to about 27 kB. The deepest fields are left out.
	maxPaths = 4096
)

// A position is where a value is in an object. It needs no schema.
type position struct {
	path string // field names joined by dots, without list items
	hash uint64 // of the whole path, list items included
}

func (p position) field(name string) position {
	return position{strings.TrimPrefix(p.path+"."+name, "."), p.extend("." + name)}
}

func (p position) item(value any) position {
	id, _ := identify(value)
	return position{p.path, p.extend("[" + id)}
}

func (p position) extend(step string) uint64 {
	return xxhash.Sum64(append(binary.BigEndian.AppendUint64(nil, p.hash), step...)) >> (64 - 8*hashBytes)
}

// identify tells a list item from its neighbours. keyed says that it did so by
// fields that Kubernetes commonly uses as a list's keys.
func identify(item any) (id string, keyed bool) {
	fields, ok := item.(patch.Object)
	if !ok {
		return fmt.Sprint(item), false
	}
	for _, name := range []string{"name", "uid", "id", "port", "containerPort", "mountPath", "devicePath", "ip", "topologyKey", "whenUnsatisfiable"} {
		if value := fields[name]; value != nil && isScalar(value) {
			id += fmt.Sprintf("%s=%v,", name, value)
		}
	}
	if protocol, ok := fields["protocol"].(string); ok && id != "" && protocol != "TCP" { // which is the default
		id += protocol
	}
	if id != "" {
		return id, true
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if _, isBool := fields[name].(bool); !isBool && isScalar(fields[name]) {
			id += fmt.Sprintf("%s=%v,", name, fields[name])
		}
	}
	return id, false
}

func isScalar(value any) bool {
	switch value.(type) {
	case patch.Object, []any:
		return false
	}
	return true
}

// A pathSet holds the hashes of positions.
type pathSet map[uint64]bool

func parsePaths(stored []byte) pathSet {
	set := pathSet{}
	for chunk := range slices.Chunk(stored, hashBytes) {
		var hash [8]byte
		copy(hash[8-hashBytes:], chunk)
		set[binary.BigEndian.Uint64(hash[:])] = true
	}
	return set
}

// Paths lists the fields that the intent sets, for a stamp. It says nothing of
// their values, except those by which list items are told apart.
func (in *Intent) Paths() (stored []byte) {
	type located struct {
		position
		value any
	}
	var hashes []uint64
	for level := []located{{value: settable(in.Object)}}; len(level) > 0; {
		var next []located
		for _, l := range level {
			fields, _ := l.value.(patch.Object)
			for name, value := range fields {
				if !isStampKey(name) {
					next = append(next, located{l.field(name), value})
				}
			}
			items, _ := l.value.([]any)
			for _, item := range items {
				next = append(next, located{l.item(item), item})
			}
		}
		if len(hashes)+len(next) > maxPaths {
			break
		}
		for _, l := range next {
			hashes = append(hashes, l.hash)
		}
		level = next
	}
	slices.Sort(hashes)
	for _, hash := range slices.Compact(hashes) {
		stored = append(stored, binary.BigEndian.AppendUint64(nil, hash)[8-hashBytes:]...)
	}
	return stored
}

func isStampKey(key string) bool {
	return strings.HasPrefix(key, owner.HashPrefix) || strings.HasPrefix(key, owner.StampPrefix)
}

// settable returns the part of an object that an intent can set. It shares values with content.
func settable(content patch.Object) patch.Object {
	part, metadata := maps.Clone(content), patch.Object{}
	all, _ := content["metadata"].(patch.Object)
	for _, name := range []string{"labels", "annotations", "finalizers", "ownerReferences"} {
		put(&metadata, name, all[name])
	}
	part["metadata"] = metadata
	delete(part, "apiVersion")
	delete(part, "kind")
	return part
}

// SetsReference reports whether the intent whose Paths are stored set an owner reference.
func SetsReference(stored []byte, ref metav1.OwnerReference) bool {
	item := patch.Object{"name": ref.Name, "uid": string(ref.UID)}
	return parsePaths(stored)[position{}.field("metadata").field("ownerReferences").item(item).hash]
}
