package wire

import "k8s.io/apimachinery/pkg/util/resourceversion"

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
	order, err := resourceversion.CompareResourceVersion(a, b)
	return order, err == nil
}
