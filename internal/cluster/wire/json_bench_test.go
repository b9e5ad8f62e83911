package wire

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BenchmarkJSON runs each of this package's JSON readers beside json/v2 doing the same job, with
// its optional checks off. The Pod stands for a custom resource: compact, with sorted keys and managedFields.
func BenchmarkJSON(b *testing.B) {
	pod, err := os.ReadFile("testdata/pod.json")
	if err != nil {
		b.Fatal(err)
	}
	pod = bytes.TrimSpace(pod)
	lenient := json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	compare := func(job string, ours, library func() error) {
		for i, read := range []func() error{ours, library} {
			b.Run(job+[]string{"/wire", "/jsonv2"}[i], func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := read(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}

	event := fmt.Appendf(nil, `{"type":"MODIFIED","object":%s}`+"\n", pod)
	w, stream := &window{src: &repeater{data: event}}, jsontext.NewDecoder(&repeater{data: event}, lenient)
	compare("split",
		func() error { _, _, _, err := readJSONEvent(w); return err },
		func() error { _, err := stream.ReadValue(); return err })

	var buffer bytes.Buffer
	var decoder jsontext.Decoder
	compare("metadata",
		func() error { _, err := Object{JSON, pod}.Meta(); return err },
		func() error {
			buffer = *bytes.NewBuffer(pod) // which a Decoder reads in place
			decoder.Reset(&buffer, lenient)
			return decodeMetadata(&decoder)
		})

	compare("decode",
		func() error { return unmarshalJSON(pod, new(corev1.Pod)) },
		func() error { return json.Unmarshal(pod, new(corev1.Pod), lenient) })
	compare("unstructured",
		func() error { return unmarshalJSON(pod, new(any)) },
		func() error { return json.Unmarshal(pod, new(any), lenient) })
}

// decodeMetadata decodes the fields of a Meta, and reads no further than the metadata.
func decodeMetadata(decoder *jsontext.Decoder) error {
	var metadata struct {
		Name              string            `json:"name"`
		Namespace         string            `json:"namespace"`
		UID               string            `json:"uid"`
		ResourceVersion   string            `json:"resourceVersion"`
		Generation        int64             `json:"generation"`
		DeletionTimestamp *metav1.Time      `json:"deletionTimestamp"`
		Labels            map[string]string `json:"labels"`
		OwnerReferences   []struct {
			UID string `json:"uid"`
		} `json:"ownerReferences"`
	}
	_, err := decoder.ReadToken()
	for ; err == nil; err = decoder.SkipValue() {
		if name, _ := decoder.ReadValue(); string(name) == `"metadata"` {
			return json.UnmarshalDecode(decoder, &metadata)
		}
	}
	return err
}

// A repeater reads as its data over and over.
type repeater struct {
	data []byte
	at   int
}

func (r *repeater) Read(p []byte) (int, error) {
	n := copy(p, r.data[r.at:])
	r.at = (r.at + n) % len(r.data)
	return n, nil
}
