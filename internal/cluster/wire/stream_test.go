package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

type marshaler interface{ Marshal() ([]byte, error) }

// marshalAs encodes with upstream's code, as the bare message that an Object holds.
func marshalAs(t testing.TB, encoding Encoding, v marshaler) []byte {
	t.Helper()
	data, err := v.Marshal()
	if encoding == JSON {
		data, err = json.Marshal(v)
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// bodyAs encodes as the server sends.
func bodyAs(t testing.TB, encoding Encoding, kind string, v marshaler) []byte {
	t.Helper()
	data := marshalAs(t, encoding, v)
	if encoding == JSON {
		return data
	}
	envelope := &runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: kind}, Raw: data}
	return append([]byte(envelopeMagic), marshalAs(t, Protobuf, envelope)...)
}

func frameAs(t testing.TB, encoding Encoding, eventType, kind string, v marshaler) []byte {
	t.Helper()
	frame := marshalAs(t, encoding, &metav1.WatchEvent{Type: eventType, Object: runtime.RawExtension{Raw: bodyAs(t, encoding, kind, v)}})
	if encoding == JSON {
		return append(frame, '\n')
	}
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
}

// awkwardConfigMaps have what could mislead a scanner, at each of the given lengths.
func awkwardConfigMaps(lengths ...int) *corev1.ConfigMapList {
	list := &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "more"}}
	for i, length := range lengths {
		list.Items = append(list.Items, corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("map-", i)},
			Data:       map[string]string{"items": `"}]{[\`, "ends": `\\`, "long": strings.Repeat(`é"\`, length/4)},
		})
	}
	return list
}

func readersFor(encoding Encoding) (
	func(*window, func(Object) error) (metav1.ListMeta, error),
	func(*window) ([]byte, Object, bool, error),
) {
	if encoding == JSON {
		return readJSONList, readJSONEvent
	}
	return readProtobufList, readProtobufEvent
}

func splitList(encoding Encoding, src io.Reader) (items [][]byte, listMeta metav1.ListMeta, err error) {
	read, _ := readersFor(encoding)
	listMeta, err = read(&window{src: src}, func(obj Object) error {
		items = append(items, bytes.Clone(obj.Data))
		return nil
	})
	return items, listMeta, err
}

// splitEvents returns each event's type, followed by its object.
func splitEvents(encoding Encoding, src io.Reader) (parts [][]byte, err error) {
	_, read := readersFor(encoding)
	for w := (&window{src: src}); ; {
		eventType, obj, ok, err := read(w)
		if !ok {
			return parts, err
		}
		parts = append(parts, bytes.Clone(eventType), bytes.Clone(obj.Data))
	}
}

func sameParts(a, b [][]byte) bool { return slices.EqualFunc(a, b, bytes.Equal) }

func inBothEncodings(t *testing.T, test func(*testing.T, Encoding)) {
	for _, encoding := range []Encoding{JSON, Protobuf} {
		t.Run(encoding.String(), func(t *testing.T) { test(t, encoding) })
	}
}

func TestStreamsSplitAlikeHoweverTheyArrive(t *testing.T) {
	inBothEncodings(t, func(t *testing.T, encoding Encoding) {
		list := awkwardConfigMaps(0, 100, minWindowBytes, 10, 3*busyWindowBytes, 10, 5000)
		var items, parts [][]byte
		var events []byte
		for i := range list.Items {
			item := marshalAs(t, encoding, &list.Items[i])
			items, parts = append(items, item), append(parts, []byte("ADDED"), item)
			events = append(events, frameAs(t, encoding, "ADDED", "ConfigMap", &list.Items[i])...)
		}
		for name, arrive := range map[string]func(io.Reader) io.Reader{
			"at once": func(r io.Reader) io.Reader { return r }, "by the byte": iotest.OneByteReader,
			"in halves": iotest.HalfReader, "with the end": iotest.DataErrReader,
		} {
			got, listMeta, err := splitList(encoding, arrive(bytes.NewReader(bodyAs(t, encoding, "ConfigMapList", list))))
			if err != nil || !sameParts(got, items) || listMeta != list.ListMeta {
				t.Errorf("list %s: %d items, %v, %v", name, len(got), listMeta, err)
			}
			if got, err := splitEvents(encoding, arrive(bytes.NewReader(events))); err != nil || !sameParts(got, parts) {
				t.Errorf("watch %s: %d parts, %v", name, len(got), err)
			}
		}
	})
}

func TestStreamsCutShortAreNeverTakenForWhole(t *testing.T) {
	inBothEncodings(t, func(t *testing.T, encoding Encoding) {
		list := awkwardConfigMaps(8, 8)
		body := bodyAs(t, encoding, "ConfigMapList", list)
		if encoding == Protobuf {
			body = body[:len(body)-4] // two empty fields of the envelope follow the list
		}
		for n := range len(body) {
			if _, _, err := splitList(encoding, bytes.NewReader(body[:n])); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("%d of a list's %d bytes: %v", n, len(body), err)
			}
		}
		frame := bytes.TrimSuffix(frameAs(t, encoding, "ADDED", "ConfigMap", &list.Items[0]), []byte("\n"))
		for n := 1; n < len(frame); n++ {
			if got, err := splitEvents(encoding, bytes.NewReader(frame[:n])); len(got) > 0 || !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("%d of an event's %d bytes: %q, %v", n, len(frame), got, err)
			}
		}
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAnEventIsDeliveredWithoutWaitingForTheNext(t *testing.T) {
	inBothEncodings(t, func(t *testing.T, encoding Encoding) {
		frame := bytes.TrimSuffix(frameAs(t, encoding, "ADDED", "ConfigMap", &corev1.ConfigMap{}), []byte("\n"))
		_, read := readersFor(encoding)
		_, _, ok, err := read(&window{src: io.MultiReader(bytes.NewReader(frame), readerFunc(func([]byte) (int, error) {
			t.Error("read past the event")
			return 0, io.EOF
		}))})
		if !ok {
			t.Error(err)
		}
	})
}

func TestJSONListShapes(t *testing.T) {
	deep := `{"a":` + strings.Repeat("[", 50_000) + strings.Repeat("]", 50_000) + "}"
	for _, c := range []struct {
		body  string
		items int // -1: an error
	}{
		{`{"apiVersion":"a/v1","items":[{},{"items":[{}]}],"kind":"L","metadata":{"resourceVersion":"7"}}`, 2},
		{" {\r\n\t\"metadata\" : {\"resourceVersion\":\"7\"} , \"n\" : 1.5 , \"items\" : [ { } , { } ] }\n", 2},
		{`{"metadata":{"resourceVersion":"7"},"items":null}`, 0},
		{`{"metadata":{"resourceVersion":"7"},"items":[` + deep + `]}`, 1},
		{`{"kind":"Status","metadata":{},"status":"Success"}`, -1},
		{`{}`, -1}, {`[]`, -1}, {`<html>`, -1}, {`{"items":[1]}`, -1}, {`{"items":[{},]}`, -1}, {`{"items":[{}{}]}`, -1}, {`{"items":}`, -1},
	} {
		items, listMeta, err := splitList(JSON, strings.NewReader(c.body))
		if c.items < 0 && err == nil || c.items >= 0 && (err != nil || len(items) != c.items || listMeta.ResourceVersion != "7") {
			t.Errorf("%.80s: %d items at %q, %v", c.body, len(items), listMeta.ResourceVersion, err)
		}
	}
}

func TestFramesAreBounded(t *testing.T) {
	read := 0
	endless := readerFunc(func(p []byte) (int, error) {
		read += len(p)
		clear(p)
		return len(p), nil
	})
	if _, err := splitEvents(JSON, io.MultiReader(strings.NewReader(`{"object":{"a":"`), endless)); !errors.Is(err, errFrameTooLarge) || read > maxFrameBytes+busyWindowBytes {
		t.Errorf("JSON: %v after %d bytes", err, read)
	}
	if _, err := splitEvents(Protobuf, strings.NewReader("\xff\xff\xff\xff")); !errors.Is(err, errFrameTooLarge) {
		t.Errorf("protobuf: %v", err)
	}
	w := &window{src: strings.NewReader("\x03\xff\xff\xffshort")}
	if _, _, _, err := readProtobufEvent(w); !errors.Is(err, io.ErrUnexpectedEOF) || cap(w.buf) > minWindowBytes {
		t.Errorf("a claimed length got %d bytes and %v", cap(w.buf), err)
	}
}

func TestAWatchLetsGoOfALargeFrame(t *testing.T) {
	inBothEncodings(t, func(t *testing.T, encoding Encoding) {
		w := &window{src: bytes.NewReader(frameAs(t, encoding, "ADDED", "ConfigMap", &awkwardConfigMaps(1 << 20).Items[0]))}
		_, read := readersFor(encoding)
		for _, want := range []bool{true, false} {
			if _, _, ok, err := read(w); ok != want || err != nil {
				t.Fatal(ok, err)
			}
		}
		if cap(w.buf) > busyWindowBytes {
			t.Errorf("it waits with %d bytes", cap(w.buf))
		}
	})
}

func TestStreamsAllocateNothingPerObject(t *testing.T) {
	const objects = 2000
	inBothEncodings(t, func(t *testing.T, encoding Encoding) {
		list := awkwardConfigMaps(slices.Repeat([]int{1000}, objects)...)
		body := bodyAs(t, encoding, "ConfigMapList", list)
		events := bytes.Repeat(frameAs(t, encoding, "MODIFIED", "ConfigMap", &list.Items[0]), objects)
		readList, _ := readersFor(encoding)
		seen := 0
		allocations := testing.AllocsPerRun(1, func() {
			seen = 0
			_, _ = readList(&window{src: bytes.NewReader(body)}, func(Object) error { seen++; return nil })
			w := newWatch(&response{body: io.NopCloser(bytes.NewReader(events))}, encoding)
			for _, err := w.Next(); err == nil; _, err = w.Next() {
				seen++
			}
		})
		if seen != 2*objects || allocations > 50 {
			t.Errorf("%v allocations for %d objects", allocations, seen)
		}
	})
}

// The fuzz targets ask that no input panics, that the result does not depend on
// how it arrives, and that it agrees with a full decoder wherever both accept it.

func splitBothWays(t *testing.T, data []byte, split func(io.Reader) ([][]byte, error)) (parts [][]byte, ok bool) {
	t.Helper()
	parts, err := split(bytes.NewReader(data))
	slowly, slowErr := split(iotest.OneByteReader(bytes.NewReader(data)))
	if !sameParts(parts, slowly) || (err == nil) != (slowErr == nil) {
		t.Fatalf("at once: %q, %v; by the byte: %q, %v", parts, err, slowly, slowErr)
	}
	return parts, err == nil
}

func listSplitter(encoding Encoding) func(io.Reader) ([][]byte, error) {
	return func(src io.Reader) ([][]byte, error) {
		items, _, err := splitList(encoding, src)
		return items, err
	}
}

func FuzzJSONList(f *testing.F) {
	f.Add(bodyAs(f, JSON, "ConfigMapList", awkwardConfigMaps(8, 0)))
	f.Add([]byte(`{"a":[1,{"b":"\\\""}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		splitBothWays(t, data, listSplitter(JSON))
		if !json.Valid(data) {
			return
		}
		item := fmt.Appendf(nil, `{"x":%s}`, data)
		got, ok := splitBothWays(t, fmt.Appendf(nil, `{"before":%s,"items":[%s,%s],"after":%s}`, data, item, item, data), listSplitter(JSON))
		if !ok || !sameParts(got, [][]byte{item, item}) {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzJSONWatch(f *testing.F) {
	f.Add(frameAs(f, JSON, "ADDED", "ConfigMap", &awkwardConfigMaps(8).Items[0]))
	split := func(src io.Reader) ([][]byte, error) { return splitEvents(JSON, src) }
	f.Fuzz(func(t *testing.T, data []byte) {
		splitBothWays(t, data, split)
		if !json.Valid(data) {
			return
		}
		obj := fmt.Appendf(nil, `{"x":%s}`, data)
		got, ok := splitBothWays(t, fmt.Appendf(nil, `{"type":"A","object":%s} {"object":%s,"x":%s,"type":"B"}`, obj, obj, data), split)
		if !ok || !sameParts(got, [][]byte{[]byte("A"), obj, []byte("B"), obj}) {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzProtobufList(f *testing.F) {
	f.Add(marshalAs(f, Protobuf, awkwardConfigMaps(8, 0)))
	f.Add(bodyAs(f, Protobuf, "ConfigMapList", awkwardConfigMaps(8)))
	f.Fuzz(func(t *testing.T, data []byte) {
		splitBothWays(t, data, listSplitter(Protobuf))
		got, ok := splitBothWays(t, append([]byte(envelopeMagic), marshalAs(t, Protobuf, &runtime.Unknown{Raw: data})...), listSplitter(Protobuf))
		var want corev1.ConfigMapList
		if ok && want.Unmarshal(data) == nil && len(got) != len(want.Items) {
			t.Fatalf("got %d items, want %d", len(got), len(want.Items))
		}
	})
}

func FuzzProtobufWatch(f *testing.F) {
	f.Add(frameAs(f, Protobuf, "ADDED", "ConfigMap", &awkwardConfigMaps(8).Items[0])[4:])
	split := func(src io.Reader) ([][]byte, error) { return splitEvents(Protobuf, src) }
	f.Fuzz(func(t *testing.T, data []byte) {
		splitBothWays(t, data, split)
		got, ok := splitBothWays(t, append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...), split)
		var event metav1.WatchEvent
		var envelope runtime.Unknown
		if !ok || event.Unmarshal(data) != nil || envelope.Unmarshal(bytes.TrimPrefix(event.Object.Raw, []byte(envelopeMagic))) != nil {
			return
		}
		if want := [][]byte{[]byte(event.Type), envelope.Raw}; !sameParts(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzReply(f *testing.F) {
	status := &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Code: 404}
	for _, encoding := range []Encoding{JSON, Protobuf} {
		f.Add(bodyAs(f, encoding, "Status", status), encoding == JSON)
		f.Add(bodyAs(f, encoding, "ConfigMap", &awkwardConfigMaps(8).Items[0]), encoding == JSON)
	}
	f.Fuzz(func(t *testing.T, data []byte, isJSON bool) {
		encoding := Protobuf
		if isJSON {
			encoding = JSON
		}
		body := bytes.Clone(data)
		obj, status, err := parseReply(encoding, body)
		if !bytes.Equal(body, data) {
			t.Fatal("the body was changed")
		}
		if err == nil && (!bytes.Contains(data, obj.Data) || status != nil && (obj.Data != nil || !bytes.Contains(data, []byte("Status")))) {
			t.Fatalf("got %q and %v", obj.Data, status)
		}
	})
}
