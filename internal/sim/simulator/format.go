package simulator

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"mime"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

const metadataKind = "PartialObjectMetadata"

// A format is how a reply is written. The zero value is whole objects in JSON.
type format struct{ protobuf, metadataOnly bool }

// negotiate picks the first format that the client accepts and the server can write.
func (x *exchange) negotiate(isList bool) error {
	accept := cmp.Or(x.req.Header.Get("Accept"), runtime.ContentTypeJSON)
	for clause := range strings.SplitSeq(accept, ",") {
		mediaType, params, _ := mime.ParseMediaType(clause)
		as := params["as"]
		f := format{protobuf: mediaType == runtime.ContentTypeProtobuf, metadataOnly: as == metadataKind || as == metadataKind+"List"}
		switch {
		case !f.protobuf && mediaType != runtime.ContentTypeJSON && mediaType != "application/*" && mediaType != "*/*":
		case as != "" && (!f.metadataOnly || params["v"] != "v1"):
		case f.protobuf && !f.metadataOnly && x.kind.Is(kinds.Custom):
		case f.metadataOnly && isList != strings.HasSuffix(as, "List"):
			return failure(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable, "ask for "+metadataKind+"List for lists, and "+metadataKind+" otherwise")
		default:
			x.format = f
			return nil
		}
	}
	return kinds.Unsupported("replies in %q", accept)
}

func (f format) mediaType() string {
	if f.protobuf {
		return runtime.ContentTypeProtobuf
	}
	return runtime.ContentTypeJSON
}

func (f format) encode(obj runtime.Object) ([]byte, error) {
	if whole, ok := obj.(kinds.Object); ok && f.metadataOnly {
		obj = metadataOf(whole)
	}
	if f.protobuf {
		return runtime.Encode(protobuf.NewSerializer(nil, nil), obj)
	}
	return json.Marshal(obj)
}

func metadataOf(obj kinds.Object) *metav1.PartialObjectMetadata {
	partial := meta.AsPartialObjectMetadata(obj)
	partial.SetGroupVersionKind(metav1.SchemeGroupVersion.WithKind(metadataKind))
	return partial
}

// appendEvent appends one frame of a watch.
func (f format) appendEvent(stream []byte, t watch.EventType, obj runtime.Object) ([]byte, error) {
	data, err := f.encode(obj)
	if err != nil {
		return stream, err
	}
	event := metav1.WatchEvent{Type: string(t), Object: runtime.RawExtension{Raw: data}}
	if f.protobuf {
		data, err = event.Marshal()
		return append(binary.BigEndian.AppendUint32(stream, uint32(len(data))), data...), err
	}
	data, err = json.Marshal(event)
	return append(append(stream, data...), '\n'), err
}

func (x *exchange) replyList(page registry.Page) error {
	gvk := x.kind.GroupVersion().WithKind(x.kind.ListKind)
	items := make([]runtime.Object, len(page.Items))
	for i, item := range page.Items {
		if items[i] = item; x.format.metadataOnly {
			items[i] = metadataOf(item)
		}
	}
	var list runtime.Object
	var err error
	switch {
	case x.format.metadataOnly:
		list, gvk = &metav1.PartialObjectMetadataList{}, metav1.SchemeGroupVersion.WithKind(metadataKind+"List")
	case x.kind.Is(kinds.Custom):
		list = &unstructured.UnstructuredList{}
	default:
		if list, err = x.registry.Catalog().Scheme.New(gvk); err != nil {
			return err
		}
	}
	if err := meta.SetList(list, items); err != nil {
		return err
	}
	if !x.format.metadataOnly && !x.kind.Is(kinds.Custom) { // the items of a built-in list do not say their kind
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			item.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
			return nil
		}); err != nil {
			return err
		}
	}
	list.GetObjectKind().SetGroupVersionKind(gvk)
	header := list.(metav1.ListInterface)
	header.SetResourceVersion(page.ResourceVersion)
	header.SetContinue(page.Continue)
	header.SetRemainingItemCount(page.RemainingItemCount)
	return x.reply(http.StatusOK, list)
}
