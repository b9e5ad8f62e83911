package wire

import (
	"cmp"
	"strings"
)

// Encoding is the way in which an object is written.
type Encoding uint8

// The encodings that an API server answers in.
const (
	JSON Encoding = iota
	Protobuf
)

func (e Encoding) String() string {
	if e == Protobuf {
		return "protobuf"
	}
	return "JSON"
}

// Object is one encoded object. Protobuf is the bare message, with neither magic nor envelope.
type Object struct {
	Encoding Encoding
	Data     []byte
}

// CompareVersions orders two resourceVersions of one resource, as cmp.Compare does.
// ok is false unless both are well-formed decimals; only equality means anything then.
func CompareVersions(a, b string) (order int, ok bool) {
	if !isDecimal(a) || !isDecimal(b) {
		return 0, false
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)), true
}

func isDecimal(version string) bool {
	for i := range len(version) {
		if version[i] < '0' || version[i] > '9' {
			return false
		}
	}
	return version != "" && version[0] != '0'
}
