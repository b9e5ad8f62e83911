package wire

import (
	"fmt"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// A Format is what to ask the server for. Whole objects in JSON are always
// accepted too, since not every resource has another form.
type Format struct {
	Protobuf     bool
	MetadataOnly bool
}

// The parameters that ask for metadata only. The server refuses the wrong one.
const (
	asMetadata     = ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	asMetadataList = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// accept returns the Accept header for f. as is asMetadata or asMetadataList.
func (c *Client) accept(f Format, as string) string {
	header := runtime.ContentTypeJSON
	if f.MetadataOnly {
		header = runtime.ContentTypeJSON + as + "," + header
	} else {
		as = ""
	}
	if f.Protobuf && !c.jsonOnly {
		header = runtime.ContentTypeProtobuf + as + "," + header
	}
	return header
}

func replyEncoding(header http.Header) (Encoding, error) {
	mediaType, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	switch strings.ToLower(strings.TrimSpace(mediaType)) {
	case runtime.ContentTypeProtobuf:
		return Protobuf, nil
	case runtime.ContentTypeJSON, "":
		return JSON, nil
	}
	return JSON, fmt.Errorf("its content type is %q, neither JSON nor protobuf: check that the address is an API server's", mediaType)
}
