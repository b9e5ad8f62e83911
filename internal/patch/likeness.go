package patch

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// A leaf is a scalar within a list item, together with its path.
type leaf struct {
	hash   uint64
	weight float64 // 1 for a field; the leaves of a nested list share that among them
}

// leavesOfEach returns each item's distinct leaves, sorted by hash.
func leavesOfEach(items []any) [][]leaf {
	all := make([][]leaf, len(items))
	for i, item := range items {
		leaves := appendLeaves(nil, 0, item)
		slices.SortFunc(leaves, func(a, b leaf) int { return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(b.weight, a.weight)) })
		all[i] = slices.CompactFunc(leaves, func(a, b leaf) bool { return a.hash == b.hash })
	}
	return all
}

func appendLeaves(leaves []leaf, path uint64, value any) []leaf {
	switch value := value.(type) {
	case nil:
	case Object:
		for name, field := range value {
			leaves = appendLeaves(leaves, mix(path, xxhash.Sum64String(name)), field)
		}
	case []any:
		start := len(leaves)
		for _, item := range value {
			leaves = appendLeaves(leaves, path, item)
		}
		for i := start; i < len(leaves); i++ {
			leaves[i].weight = 1 / float64(len(leaves)-start)
		}
	default:
		leaves = append(leaves, leaf{mix(path, hashOf(value)), 1})
	}
	return leaves
}

// likeness counts the fields that two items agree on, at any depth.
func likeness(a, b []leaf) (fields float64) {
	for len(a) > 0 && len(b) > 0 {
		switch cmp.Compare(a[0].hash, b[0].hash) {
		case -1:
			a = a[1:]
		case 1:
			b = b[1:]
		default:
			fields, a, b = fields+min(a[0].weight, b[0].weight), a[1:], b[1:]
		}
	}
	return fields
}

// traitsOf returns hashes of the sets of leaves that could set an item apart: all of
// those that count, all but one, and each alone. The first two serve an item that only
// a combination identifies, such as a namespace and a port.
func traitsOf(leaves []leaf, counts map[uint64]bool) []uint64 {
	var each []uint64
	var all uint64
	for _, l := range leaves {
		if counts[l.hash] {
			each, all = append(each, l.hash), all+l.hash
		}
	}
	if len(each) < 2 {
		return each
	}
	traits := append(make([]uint64, 0, 2*len(each)+1), all)
	for _, hash := range each {
		traits = append(traits, all-hash)
	}
	return append(traits, each...)
}

// hashOf returns the same for equal values. A collision only makes a worse pair, since paired items are compared.
func hashOf(value any) (hash uint64) {
	switch value := value.(type) {
	case string:
		return xxhash.Sum64String(value)
	case int64:
		return mix(1, uint64(value))
	case Object:
		for name, field := range value {
			hash += mix(xxhash.Sum64String(name), hashOf(field))
		}
		return mix(2, hash)
	case []any:
		for _, item := range value {
			hash = mix(hash, hashOf(item))
		}
		return mix(3, hash)
	}
	return mix(4, xxhash.Sum64String(fmt.Sprint(value)))
}

func mix(a, b uint64) uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], a)
	binary.LittleEndian.PutUint64(both[8:], b)
	return xxhash.Sum64(both[:])
}
