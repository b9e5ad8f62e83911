package intent

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte(text), &u.Object))
	return u
}

func TestFieldsLeavesOutOnlyWhatIsUnset(t *testing.T) {
	meta := metav1.ObjectMeta{Name: "a", Generation: 2, CreationTimestamp: metav1.Now()}
	for _, c := range []struct {
		kind string
		obj  runtime.Object
		want string
	}{
		{"Service", &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}, `spec: {ports: [{port: 80}]}`},
		{"Pod", &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
			Priority:   new(int32(0)),
			Containers: []corev1.Container{{Name: "a"}},
			Volumes:    []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
		}}, `spec: {priority: 0, containers: [{name: a}], volumes: [{name: v, emptyDir: {}}]}`},
		{"Pod", parse(t, `{metadata: {name: a}, spec: {hostNetwork: false}}`), `spec: {hostNetwork: false}`},
		{"Secret", &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"a": {0}, "b": {0}}, StringData: map[string]string{"b": "x"}}, `data: {a: AA==, b: eA==}`},
	} {
		kind := corev1.SchemeGroupVersion.WithKind(c.kind)
		got, err := Fields(c.obj, kind)
		must(t, err)
		want := parse(t, c.want)
		want.SetGroupVersionKind(kind)
		want.SetName("a")
		if got, want := string(encode(t, got)), string(encode(t, want)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func encode(t *testing.T, u *unstructured.Unstructured) []byte {
	t.Helper()
	data, err := json.Marshal(u.Object)
	must(t, err)
	return data
}

func TestNothingThatIsStoredDependsOnASecretsValues(t *testing.T) {
	stored := func(data string) string {
		in, err := New(parse(t, `{metadata: {name: a}, stringData: `+data+`}`), corev1.SchemeGroupVersion.WithKind("Secret"), nil)
		must(t, err)
		hash, err := in.Hash()
		must(t, err)
		return hash + string(in.Paths())
	}
	if stored(`{password: a}`) != stored(`{password: b}`) || stored(`{password: a}`) == stored(`{token: a}`) {
		t.Error("want the hash and the paths to follow a Secret's keys, and not its values")
	}
}

func TestARepeatedVariableMeansWhatItDoesInAContainer(t *testing.T) {
	for env, want := range map[string]string{
		`[{name: A, value: a}, {name: A, value: b}]`:                            `[{"name":"A","value":"b"}]`,
		`[{name: A, value: a}, {name: A, value: "$(A):b"}]`:                     `[{"name":"A","value":"a:b"}]`,
		`[{name: A, value: a}, {name: B, value: "$$(A)$(A)"}, {name: A}]`:       `[{"name":"B","value":"$$(A)a"},{"name":"A"}]`,
		`[{name: A, value: a}, {name: A, value: b}, {name: B, value: "$(A)"}]`:  `[{"name":"A","value":"b"},{"name":"B","value":"$(A)"}]`,
		`[{name: A, valueFrom: {fieldRef: {}}}, {name: A, value: "$(A):more"}]`: `give the first another name`,
	} {
		var got string
		if in, err := New(parse(t, `spec: {containers: [{env: `+env+`}]}`), corev1.SchemeGroupVersion.WithKind("Pod"), nil); err != nil {
			got = err.Error()
		} else {
			got = string(encode(t, in.Unstructured))
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want it to hold %s", env, got, want)
		}
	}
}
