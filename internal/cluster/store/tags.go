package store

import (
	"encoding/binary"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// tags are an object's owners and labels in one string, which replicas can share: a piece that holds
// a piece for each owner, then a piece for each label's key and value. A piece is a uvarint, which is
// either a place in commonKeys, or their number plus the length of the bytes that follow.
// tags implement labels.Labels.
type tags string

// commonKeys are the long label keys that Kubernetes sets or recommends. Spelled out, they would be
// half of the tags of an object that has labels of its own.
var commonKeys = [...]string{
	"app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/version",
	"app.kubernetes.io/component", "app.kubernetes.io/part-of", "app.kubernetes.io/managed-by",
	"apps.kubernetes.io/pod-index", "statefulset.kubernetes.io/pod-name", "controller-revision-hash", "pod-template-hash",
	"batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid",
	"kubernetes.io/service-name", "endpointslice.kubernetes.io/managed-by", "kubernetes.io/metadata.name",
}

func newTags(meta wire.Meta, ownerLabel string) tags {
	for _, label := range meta.Labels {
		if owner := types.UID(label.Value); label.Key == ownerLabel && owner != "" && !slices.Contains(meta.Owners, owner) {
			meta.Owners = append(meta.Owners, owner)
		}
	}
	owners := make([]byte, 0, 128)
	for _, owner := range meta.Owners {
		owners = appendPiece(owners, owner)
	}
	all := appendPiece(make([]byte, 0, 512), owners)
	for _, label := range meta.Labels {
		all = appendPiece(appendKey(all, label.Key), label.Value)
	}
	return tags(all)
}

func appendKey(pieces []byte, key string) []byte {
	if place := slices.Index(commonKeys[:], key); place >= 0 {
		return binary.AppendUvarint(pieces, uint64(place))
	}
	return appendPiece(pieces, key)
}

func appendPiece[T ~string | []byte](pieces []byte, piece T) []byte {
	return append(binary.AppendUvarint(pieces, uint64(len(commonKeys)+len(piece))), piece...)
}

func (t tags) cut() (piece, rest tags) {
	code, n := binary.Uvarint([]byte(t[:min(len(t), binary.MaxVarintLen32)]))
	size := int(code) - len(commonKeys)
	if size < 0 {
		return tags(commonKeys[code]), t[n:]
	}
	return t[n : n+size], t[n+size:]
}

// sameOwners reports whether two objects have owners, and the same ones.
func sameOwners(a, b *Entry) bool {
	ours, _ := a.tags.cut()
	theirs, _ := b.tags.cut()
	return ours != "" && ours == theirs
}

func (t tags) owners() iter.Seq[types.UID] {
	return func(yield func(types.UID) bool) {
		for rest, _ := t.cut(); rest != ""; {
			var owner tags
			if owner, rest = rest.cut(); !yield(types.UID(owner)) {
				return
			}
		}
	}
}

func (t tags) ownedBy(uid types.UID) bool {
	for owner := range t.owners() {
		if owner == uid {
			return true
		}
	}
	return false
}

func (t tags) labels() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for _, rest := t.cut(); rest != ""; {
			var key, value tags
			key, rest = rest.cut()
			if value, rest = rest.cut(); !yield(string(key), string(value)) {
				return
			}
		}
	}
}

func (t tags) Lookup(label string) (string, bool) {
	for key, value := range t.labels() {
		if key == label {
			return value, true
		}
	}
	return "", false
}

func (t tags) Has(label string) bool {
	_, ok := t.Lookup(label)
	return ok
}

func (t tags) Get(label string) string {
	value, _ := t.Lookup(label)
	return value
}
