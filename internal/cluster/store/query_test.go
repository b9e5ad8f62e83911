package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

func selector(t failer, text string) labels.Selector {
	parsed, err := labels.Parse(text)
	must(t, err)
	return parsed
}

func failedObjects(err error) (keys []string) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			if failure, ok := errors.AsType[*ObjectError](err); ok {
				keys = append(keys, failure.Key.String())
			}
		}
	}
	return keys
}

func randomConfigMap(random *rand.Rand, version int) *corev1.ConfigMap {
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	name := pick("a", "a-b", "b") + "/" + strconv.Itoa(random.IntN(100))
	cm := configMap(name, name, strconv.Itoa(version), pick("", "red", "red red", "red green", "bad"))
	cm.Labels = map[string]string{pick("tier", "size"): pick("", "1", "2", "3"), pick("app", "app", ownerLabel): pick("p", "q")}
	for range random.IntN(3) {
		cm.OwnerReferences = append(cm.OwnerReferences, metav1.OwnerReference{UID: types.UID(pick("p", "q", "r"))})
	}
	return cm
}

// filter answers a query the slow way.
func filter(objects map[types.NamespacedName]*corev1.ConfigMap, q Query) (matches, failures []string) {
	for _, key := range slices.SortedFunc(maps.Keys(objects), compareKeys) {
		cm := objects[key]
		owned := cm.Labels[ownerLabel] == string(q.Owner) ||
			slices.ContainsFunc(cm.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == q.Owner })
		switch {
		case q.Namespace != "" && q.Namespace != key.Namespace, q.Owner != "" && !owned, !q.Labels.Matches(labels.Set(cm.Labels)):
		case q.Index != "" && cm.Data["text"] == "bad":
			failures = append(failures, key.String())
		case q.Index == "" || slices.Contains(strings.Fields(cm.Data["text"]), q.Value):
			matches = append(matches, key.String())
		}
	}
	return matches, failures
}

func TestQueriesAgreeWithAFilter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := New(configMaps())
		objects := map[types.NamespacedName]*corev1.ConfigMap{}
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		const writes = 300
		indexAt := rapid.IntRange(1, writes).Draw(t, "index at")
		for version := 1; version <= writes; version++ {
			cm := randomConfigMap(random, version)
			key := types.NamespacedName{Namespace: cm.Namespace, Name: cm.Name}
			if objects[key] = cm; random.IntN(4) == 0 {
				delete(objects, key)
				must(t, s.Remove(encode(t, wire.Protobuf, cm)))
			} else {
				must(t, s.Put(encode(t, wire.Protobuf, cm)))
			}
			if version == indexAt {
				must(t, s.AddIndex("text", byText))
			}
		}

		for range 10 {
			q := Query{
				Namespace: rapid.SampledFrom([]string{"", "a", "a-b", "none"}).Draw(t, "namespace"),
				Owner:     rapid.SampledFrom([]types.UID{"", "", "p", "r"}).Draw(t, "owner"),
				Index:     rapid.SampledFrom([]string{"", "text"}).Draw(t, "index"),
				Value:     rapid.SampledFrom([]string{"red", "green", ""}).Draw(t, "value"),
				Labels: selector(t, rapid.SampledFrom([]string{
					"", "tier=1", "tier=", "tier in (1,2),app=p", "tier", "!tier", "tier!=1", "size>1", "other",
				}).Draw(t, "labels")),
			}
			want, wantFailures := filter(objects, q)
			limit := rapid.IntRange(0, 20).Draw(t, "limit")
			var got, failures []string
			for after := (types.NamespacedName{}); ; {
				page, _, err := s.Page(q, after, limit)
				got, failures = append(got, names(page)...), append(failures, failedObjects(err)...)
				if limit == 0 || len(page) != limit {
					break
				}
				after = page[limit-1].Key()
			}
			if !slices.Equal(got, want) || !slices.Equal(failures, wantFailures) {
				t.Fatalf("got %v and failures %v\nwant %v and %v", got, failures, want, wantFailures)
			}
		}

		s.BeginList().Commit("1000")
		if len(s.postings.chunks) != 0 || s.Stats() != (Stats{}) {
			t.Fatalf("an empty store has %d chunks of postings and %+v", len(s.postings.chunks), s.Stats())
		}
	})
}

// countingSelector counts the objects that a query looks at.
type countingSelector struct {
	labels.Selector
	visits *int
}

func (c countingSelector) Matches(l labels.Labels) bool {
	*c.visits++
	return c.Selector.Matches(l)
}

func TestAQueryVisitsOnlyItsResult(t *testing.T) {
	s := New(configMaps())
	must(t, s.AddIndex("text", byText))
	for i := range 3000 {
		group := fmt.Sprint("g", i%300)
		cm := configMap(fmt.Sprintf("ns%d/%d", i/10, i), strconv.Itoa(i), strconv.Itoa(i+1), group)
		cm.Labels = map[string]string{"all": "yes", "group": group, "in-" + group: strconv.Itoa(i), ownerLabel: group}
		must(t, s.Put(encode(t, wire.Protobuf, cm)))
	}
	for text, q := range map[string]Query{
		"all=yes,group=g7":    {},
		"group in (g7,other)": {},
		"in-g7":               {},
		"all=yes":             {Owner: "g7"},
		"all":                 {Namespace: "ns7"},
		"":                    {Index: "text", Value: "g7"},
	} {
		visits := 0
		q.Labels = countingSelector{selector(t, text), &visits}
		entries, _, err := s.List(q)
		if err != nil || len(entries) != 10 || visits > 20 {
			t.Errorf("%q, %+v: %d entries from %d visits, %v; want 10 from about 10", text, q, len(entries), visits, err)
		}
	}
}

func TestIndexMisuseIsAnError(t *testing.T) {
	s := New(configMaps())
	must(t, s.AddIndex("text", byText))
	_, _, unknown := s.List(Query{Index: "other"})
	for want, err := range map[string]error{
		`no index "other"`:            unknown,
		`already has an index "text"`: s.AddIndex("text", byText),
		"needs a name":                s.AddIndex("", byText),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
