package store

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const ownerLabel = "example.com/owner"

// failer is what *testing.T and *rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func configMaps() Config {
	return Config{
		Kind:       corev1.SchemeGroupVersion.WithKind("ConfigMap"),
		New:        func() runtime.Object { return &corev1.ConfigMap{} },
		OwnerLabel: ownerLabel,
	}
}

func keyOf(name string) types.NamespacedName {
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		return types.NamespacedName{Namespace: namespace, Name: name}
	}
	return types.NamespacedName{Name: name}
}

func configMap(name, uid, version, text string) *corev1.ConfigMap {
	key := keyOf(name)
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, UID: types.UID(uid), ResourceVersion: version},
		Data:       map[string]string{"text": text},
	}
}

func encode(t failer, encoding wire.Encoding, cm *corev1.ConfigMap) wire.Object {
	t.Helper()
	data, err := cm.Marshal()
	if encoding == wire.JSON {
		data, err = json.Marshal(cm)
	}
	must(t, err)
	return wire.Object{Encoding: encoding, Data: data}
}

func textOf(t failer, s *Store, e *Entry) string {
	t.Helper()
	object, err := s.Decode(e, (*corev1.ConfigMap)(nil))
	must(t, err)
	return object.(*corev1.ConfigMap).Data["text"]
}

// byText indexes a ConfigMap by the words of its text, and fails on the word "bad".
func byText(object wire.Object) ([]string, error) {
	var cm corev1.ConfigMap
	if err := object.Decode(configMaps().Kind, &cm); err != nil {
		return nil, err
	}
	if cm.Data["text"] == "bad" {
		return nil, fmt.Errorf("cannot index it")
	}
	return strings.Fields(cm.Data["text"]), nil
}

// noise returns n letters that depend on the seed alone and hardly compress.
func noise(seed, n int) string {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	text := make([]byte, n)
	for i := range text {
		text[i] = byte('A' + random.IntN(26) + 32*random.IntN(2))
	}
	return string(text)
}

func names(entries []*Entry) []string {
	var all []string
	for _, e := range entries {
		all = append(all, e.Key().String())
	}
	return all
}
