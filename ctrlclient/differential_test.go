package ctrlclient_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/ctrlclient"
	"github.com/settle-k8s/settle/test/harness"
)

const steps = 400

// Each client plays the same random steps in a namespace of its own. Upstream's
// asks the server every time, so this also shows that reads see earlier writes.
func TestBothClientsAgree(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			e := newEnv(t)
			o := e.NewOperator(settle.NewManager, e.Config)
			c := ctrlclient.For(o.Client())
			if seed%2 == 0 {
				c, _ = overPass(e, o)
			} else {
				o.Start()
			}
			ours, theirs := newPlayer(e.Context(), c, e.NS, seed), newPlayer(e.Context(), upstream(e), e.NewNamespace(), seed)
			var story []string
			succeeded := 0
			for range steps {
				step, got := ours.step()
				_, want := theirs.step()
				if story = append(story, step); got != want {
					t.Fatalf("after:\n%s\n got %s\nwant %s\nerrors: %v; upstream: %v", strings.Join(story[max(0, len(story)-15):], "\n"), got, want, ours.err, theirs.err)
				}
				if ours.err == nil {
					succeeded++
				}
			}
			if succeeded < steps/3 {
				t.Errorf("only %d of %d steps succeeded, which compares little but errors", succeeded, steps)
			}
		})
	}
}

// A player makes random calls. Two with one seed make the same ones, for as long as they get the same answers.
type player struct {
	*rand.Rand
	ctx       context.Context
	c         client.Client
	namespace string
	stale     map[string]client.Object // an earlier version of each object, by its Go type and name
	err       error                    // of the last step
}

func newPlayer(ctx context.Context, c client.Client, namespace string, seed uint64) *player {
	return &player{Rand: rand.New(rand.NewPCG(seed, 0)), ctx: ctx, c: c, namespace: namespace, stale: map[string]client.Object{}}
}

func pick[V any](p *player, values ...V) V { return values[p.IntN(len(values))] }

// incidental is what differs between two namespaces that have had the same calls.
var incidental = regexp.MustCompile(`"\d{4}-\d\d-\d\dT[\d:]+Z"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|"(resourceVersion|token)":"[^"]*"`)

func (p *player) step() (name, outcome string) {
	name, call := p.choose()
	result, err := call()
	if p.err = err; err != nil {
		return name, fmt.Sprintf("reason %q, no match %t", apierrors.ReasonForError(err), meta.IsNoMatchError(err))
	}
	text, err := json.Marshal(summary(result))
	return name, fmt.Sprint(incidental.ReplaceAllString(strings.ReplaceAll(string(text), p.namespace, "NS"), "*"), err)
}

// summary leaves out a typed object's TypeMeta, which only cached reads fill in upstream.
func summary(result any) any {
	switch result := result.(type) {
	case []runtime.Object:
		items := make([]any, len(result))
		for i, item := range result {
			items[i] = summary(item)
		}
		return items
	case runtime.Unstructured:
		content := runtime.DeepCopyJSON(result.UnstructuredContent())
		sortManagers(content)
		return content
	case client.Object:
		obj := result.DeepCopyObject()
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj) // it came from JSON
		sortManagers(content)
		return content
	}
	return result
}

// sortManagers undoes the server's order, which goes by the second in which each wrote.
func sortManagers(content map[string]any) {
	metadata, _ := content["metadata"].(map[string]any)
	entries, _ := metadata["managedFields"].([]any)
	byName := map[string]any{}
	for _, entry := range entries {
		e := entry.(map[string]any)
		byName[fmt.Sprint(e["manager"], e["operation"], e["subresource"])] = e
	}
	if metadata != nil {
		metadata["managedFields"] = byName
	}
}

func TestBothMappersAgree(t *testing.T) {
	e := newEnv(t)
	answers := func(m meta.RESTMapper) (lines []string) {
		note := func(answer any, err error) {
			if mappings, ok := answer.([]*meta.RESTMapping); ok {
				answer = ""
				for _, m := range mappings {
					answer = fmt.Sprint(answer, m.Resource, m.GroupVersionKind, m.Scope.Name())
				}
			}
			if err != nil {
				answer = fmt.Sprint("no match: ", meta.IsNoMatchError(err))
			}
			lines = append(lines, fmt.Sprint(answer))
		}
		for _, name := range []string{"Pod", "Node", "Deployment.apps", "HorizontalPodAutoscaler.autoscaling", "Widget.test.example.com", "Nothing.apps", "Nothing.no.example.com"} {
			kind := schema.ParseGroupKind(name)
			for _, version := range []string{"", "v1", "v9"} {
				versions := strings.Fields(version)
				note(m.RESTMappings(kind, versions...))
				if mapping, err := m.RESTMapping(kind, versions...); err != nil {
					note(nil, err)
				} else {
					note([]*meta.RESTMapping{mapping}, nil)
				}
				resource := schema.GroupVersionResource{Group: kind.Group, Version: version, Resource: strings.ToLower(kind.Kind) + "s"}
				note(m.KindFor(resource))
				note(m.KindsFor(resource))
				note(m.ResourceFor(resource))
				note(m.ResourcesFor(resource))
			}
		}
		note(m.ResourceSingularizer("pods"))
		return lines
	}
	got, want := answers(ctrlclient.For(e.User).RESTMapper()), answers(upstream(e).RESTMapper())
	for i := range want {
		harness.Must(t, harness.Equal(fmt.Sprint("answer ", i), got[i], want[i]))
	}
}
