package apply

import (
	"encoding/json"
	"reflect"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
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

func TestIntentLeavesOutOnlyWhatIsUnset(t *testing.T) {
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
		got, err := Intent(c.obj, kind)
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

// A server holds one Pod, under the field manager that API servers run.
type server struct {
	*testing.T
	fields *managedfields.FieldManager
	live   *unstructured.Unstructured
}

func newServer(t *testing.T, types managedfields.TypeConverter) *server {
	return &server{t, managedfieldstest.NewFakeFieldManager(types, corev1.SchemeGroupVersion.WithKind("Pod")), parse(t, `{apiVersion: v1, kind: Pod}`)}
}

func (s *server) apply(manager string, intent *unstructured.Unstructured) {
	s.Helper()
	live, err := s.fields.Apply(s.live.DeepCopy(), intent.DeepCopy(), manager, true)
	must(s.T, err)
	s.live = live.(*unstructured.Unstructured)
}

func (s *server) patch(manager, operations string) {
	s.Helper()
	asJSON, err := yaml.YAMLToJSON([]byte(operations))
	must(s.T, err)
	decoded, err := jsonpatch.DecodePatch(asJSON)
	must(s.T, err)
	data, err := decoded.Apply(encode(s.T, s.live))
	must(s.T, err)
	patched := &unstructured.Unstructured{}
	must(s.T, patched.UnmarshalJSON(data))
	live, err := s.fields.Update(s.live, patched, manager)
	must(s.T, err)
	s.live = live.(*unstructured.Unstructured)
}

// content is the Pod without its managedFields.
func (s *server) content() string {
	live := s.live.DeepCopy()
	live.SetManagedFields(nil)
	return string(encode(s.T, live))
}

func stamped(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	intent, err := Intent(parse(t, text), corev1.SchemeGroupVersion.WithKind("Pod"))
	must(t, err)
	must(t, Stamp(intent, "test"))
	return intent
}

const pod = `
metadata: {name: p, labels: {a: b}, finalizers: [example.com/a]}
spec:
  nodeSelector: {zone: a}
  tolerations: [{key: a}]
  readinessGates: []
  securityContext: {runAsUser: 0}
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: main
    image: app
    args: [a, b]
    env: [{name: A, value: a}]
    ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP, name: dns}]`

func TestUpToDateAgreesWithTheFieldManager(t *testing.T) {
	types, m, intent := applyconfigurations.NewTypeConverter(scheme.Scheme), Manager{Controller: "test", FieldManager: "us"}, stamped(t, pod)
	const main = "/spec/containers/0"
	edits := []string{
		`{op: add, path: /metadata/labels/other, value: x}`,
		`{op: add, path: /metadata/finalizers/-, value: example.com/b}`,
		`{op: add, path: /spec/nodeName, value: x}`,
		`{op: add, path: /spec/containers/-, value: {name: sidecar}}`,
		`{op: add, path: /spec/volumes/0/emptyDir/medium, value: Memory}`,
		`{op: add, path: /spec/securityContext/fsGroup, value: 1}`,
		`{op: add, path: ` + main + `/env/-, value: {name: B}}`,
		`{op: add, path: /spec/nodeSelector/other, value: x}`,
		`{op: add, path: /spec/tolerations/-, value: {key: b}}`,
		`{op: add, path: /spec/readinessGates/-, value: {conditionType: x}}`,
		`{op: replace, path: /metadata/labels/a, value: x}`,
		`{op: replace, path: /metadata/finalizers, value: [example.com/b]}`,
		`{op: replace, path: /spec/securityContext, value: {}}`,
		`{op: replace, path: /spec/volumes/0, value: {name: v}}`,
		`{op: replace, path: ` + main + `/image, value: x}`,
		`{op: replace, path: ` + main + `/env/0/value, value: x}`,
		`{op: replace, path: ` + main + `/env, value: [{name: B}]}`,
		`{op: replace, path: ` + main + `/ports/1/name, value: x}`,
		`{op: remove, path: ` + main + `/ports/0}`,
		`{op: remove, path: ` + main + `/ports/1}`,
		`{op: remove, path: ` + main + `/args/1}`,
		`{op: remove, path: /spec/nodeSelector}`,
		`{op: remove, path: /metadata/labels}`,
		`{op: remove, path: /metadata/annotations}`,
	}
	for _, edit := range edits {
		s := newServer(t, types)
		s.apply("us", intent)
		s.patch("them", "["+edit+"]")
		got, before := m.UpToDate(intent, s.live), s.content()
		s.apply("us", intent)
		if want := s.content() == before; got != want {
			t.Errorf("after %s: up to date is %v, want %v", edit, got, want)
		}
		if !m.UpToDate(intent, s.live) || !m.Applied(s.live) {
			t.Errorf("after %s: an apply does not settle it", edit)
		}
		if m.UpToDate(stamped(t, `metadata: {name: p}`), s.live) {
			t.Errorf("after %s: an intent with fewer fields is up to date", edit)
		}
	}
}

func TestTakeOverRemovesOnlyTheFormerManagersFields(t *testing.T) {
	s, intent := newServer(t, applyconfigurations.NewTypeConverter(scheme.Scheme)), stamped(t, pod)
	m := Manager{Controller: "test", FieldManager: "us", Former: []string{"old"}}
	s.apply("us", intent)
	s.apply("old", parse(t, `{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {applied: x}}}`))
	s.patch("old", `[{op: add, path: /metadata/labels/updated, value: x}]`)
	s.patch("them", `[{op: add, path: /metadata/labels/theirs, value: x}]`)
	s.live.SetResourceVersion("7")

	takeOver, err := m.TakeOver(s.live)
	must(t, err)
	s.patch("client", string(takeOver))
	if m.UpToDate(intent, s.live) || !m.Applied(s.live) {
		t.Error("between the takeover and the apply, the child must be ours and out of date")
	}
	s.apply("us", intent)
	if got := s.live.GetLabels(); !reflect.DeepEqual(got, map[string]string{"a": "b", "theirs": "x"}) {
		t.Errorf("got labels %v", got)
	}
	if again, err := m.TakeOver(s.live); again != nil || err != nil || !m.UpToDate(intent, s.live) {
		t.Errorf("not settled: %s, %v", again, err)
	}
}
