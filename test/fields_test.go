package test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func TestMatchingFieldsSelectsWhatTheServerDoes(t *testing.T) {
	e := newBareEnv(t)
	objects, err := manifest.Read("testdata/selectable.yaml")
	e.OK(err)
	for _, obj := range objects {
		if obj.SetNamespace(e.NS); obj.GetKind() == "Event" {
			e.OK(unstructured.SetNestedField(obj.Object, e.NS, "involvedObject", "namespace"))
		}
	}
	e.OK(manifest.Apply(e.Context(), e.Config, objects))
	for _, obj := range objects {
		if status, ok := obj.Object["status"]; ok {
			e.OK(e.User.Apply(e.Context(), &unstructured.Unstructured{Object: map[string]any{"apiVersion": obj.GetAPIVersion(), "kind": obj.GetKind(), "status": status}}, settle.Subresource(obj.Unstructured, "status"), settle.Force()))
		}
	}
	server, err := dynamic.NewForConfig(e.Config)
	e.OK(err)
	o := e.operator().start()

	// Each selector is also tried negated, and beside a second term. Those after a bar need the server.
	for name, selectors := range map[string]string{
		"v1 Pod": "spec.nodeName=x spec.nodeName= spec.hostNetwork=false spec.hostNetwork=true spec.hostNetwork= spec.restartPolicy=Always spec.schedulerName=default-scheduler " +
			"spec.serviceAccountName=default status.phase=Running status.podIP=192.0.2.1 status.nominatedNodeName= metadata.name=a metadata.namespace=other spec.hostname=h | spec.host=x status.podIPs= spec=a",
		"v1 Node":                       "spec.unschedulable=false spec.unschedulable=true metadata.namespace=",
		"v1 Secret":                     "metadata.name=a | type=Opaque type=example.com/a data.a=b",
		"v1 Service":                    "spec.type=ClusterIP spec.clusterIP=None",
		"v1 ReplicationController":      "status.replicas=0 status.replicas=2",
		"v1 Event":                      `source=component source=controller reportingComponent= reason=a\,b type=Normal involvedObject.name=a involvedObject.uid= message=a`,
		"events.k8s.io/v1 Event":        `regarding.name=a reportingController=controller reason=a\,b | source=component`,
		"batch/v1 Job":                  "status.successful=0 status.successful=1 status.succeeded=1",
		"selectable.example.com/v1 Box": "spec.colour=red spec.colour= spec.size=0 spec.size=10000000000 spec.open=false spec.open= spec.hidden=a",
	} {
		apiVersion, kindName, _ := strings.Cut(name, " ")
		kind := schema.FromAPIVersionAndKind(apiVersion, kindName)
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		namespace, cached, found := e.NS, true, 0
		switch kindName {
		case "Node":
			namespace = ""
		case "Box":
			resource.Resource = "boxes"
		}
		for term := range strings.FieldsSeq(selectors) {
			if term == "|" {
				cached = false
				continue
			}
			for _, text := range []string{term, strings.Replace(term, "=", "!=", 1), term + ",metadata.name!=b"} {
				var want []string
				list, refusal := server.Resource(resource).Namespace(namespace).List(e.Context(), metav1.ListOptions{FieldSelector: text})
				for i := 0; refusal == nil && i < len(list.Items); i++ {
					want = append(want, list.Items[i].GetName())
				}
				found += len(want)
				for how, more := range map[string]settle.ReadOption{"cached": settle.Untracked(), "live": settle.Live()} {
					listed := len(o.Requests(faults.Match{Verb: "list", Resource: resource.Resource, If: asksFor(text)}))
					objects, err := settle.List[*metav1.PartialObjectMetadata](e.Context(), o.Client(), settle.OfKind(kind), settle.MatchingFields(fields.ParseSelectorOrDie(text)), more)
					var got []string
					for _, obj := range objects {
						got = append(got, obj.Name)
					}
					if fmt.Sprint(got) != fmt.Sprint(want) || apierrors.ReasonForError(err) != apierrors.ReasonForError(refusal) || (err == nil) != (refusal == nil) {
						t.Errorf("%s, %s, %s: got %v and %v, want %v and %v", name, text, how, got, err, want, refusal)
					}
					if err != nil {
						harness.Fails(t, err, "cannot be selected by", "RegisterIndex")
					} else if asked := len(o.Requests(faults.Match{Verb: "list", Resource: resource.Resource, If: asksFor(text)})) > listed; asked != (how == "live" || !cached) {
						t.Errorf("%s, %s, %s: the server was asked: %t", name, text, how, asked)
					}
				}
			}
		}
		if found == 0 {
			t.Errorf("no selector finds a %s", name)
		}
	}
}

func asksFor(selector string) func(faults.Request) bool {
	return func(r faults.Request) bool {
		return fields.ParseSelectorOrDie(r.Query.Get("fieldSelector")).String() == fields.ParseSelectorOrDie(selector).String()
	}
}

func TestAFieldSelectionWakesItsKeyAndNothingElseDoes(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]settle.ReadOption{"cached": settle.InNamespace(""), "live": settle.Live()} {
		t.Run(name, func(t *testing.T) {
			e := newBareEnv(t)
			var pods, secrets atomic.Int64
			o := e.operator().widgets(settle.Controller[*Widget]{Workers: 1, Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
				if w.Name != "w" {
					return nil
				}
				running, err := settle.List[*corev1.Pod](ctx, p, settle.MatchingFields(fields.Set{"status.phase": "Running"}.AsSelector()), option)
				if pods.Store(int64(len(running))); err != nil {
					return err
				}
				typed, err := settle.List[*corev1.Secret](ctx, p, settle.MatchingFields(fields.Set{"type": "example.com/a"}.AsSelector()), option)
				secrets.Store(int64(len(typed)))
				return err
			}}).start()
			e.widget("w", WidgetSpec{})
			e.awaitReady("w")
			o.barrier()
			before := o.passes.Of("w")
			pod := e.pod("a")
			harness.Sees(o, pod)
			o.barrier()
			e.OK(harness.Equal("passes after a Pod outside the selection", o.passes.Of("w"), before))

			for i, phase := range []string{"Running", "Succeeded"} {
				e.Patch(pod, `{"status":{"phase":"`+phase+`"}}`, settle.Subresource(pod, "status"))
				e.Eventually(func() error { return harness.Equal("running Pods", pods.Load(), int64(1-i)) })
			}
			harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("a"), Type: "example.com/a"})
			e.Eventually(func() error { return harness.Equal("Secrets", secrets.Load(), 1) })
		})
	}
}
