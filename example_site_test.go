package settle_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/simulator"
	"github.com/settle-k8s/settle/internal/testenv"
)

// Site is the custom kind of the examples: a web server and its DNS record.
type Site struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              SiteSpec   `json:"spec"`
	Status            SiteStatus `json:"status,omitzero"`
}

type SiteSpec struct {
	Host     string `json:"host"`
	Config   string `json:"config"`
	Replicas int32  `json:"replicas"`
}

type SiteStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Replicas           int32              `json:"replicas,omitempty"`
	RecordID           string             `json:"recordID,omitempty"`
	LeftOut            []string           `json:"leftOut,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

func (s *Site) DeepCopyObject() runtime.Object {
	dup := *s
	s.DeepCopyInto(&dup.ObjectMeta)
	dup.Status.LeftOut, dup.Status.Conditions = slices.Clone(s.Status.LeftOut), slices.Clone(s.Status.Conditions)
	return &dup
}

func siteScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Site"}, &Site{})
	orExit(builtin.AddToScheme(scheme))
	return scheme
}

const siteCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: sites.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Site, plural: sites}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

// siteManager returns a manager for an API server in memory, which holds objects.
func siteManager(objects ...string) *settle.Manager {
	server, err := simulator.New(simulator.Options{})
	orExit(err)
	for _, text := range append([]string{siteCRD}, objects...) {
		parsed, err := manifest.Parse("example", []byte(text))
		orExit(err)
		orExit(manifest.Apply(context.Background(), server.Config(), parsed))
	}
	mgr, err := settle.NewManager(server.Config(), settle.Options{Name: "site-operator", Scheme: siteScheme(), Logger: slog.New(slog.DiscardHandler)})
	orExit(err)
	return mgr
}

// runInBackground runs mgr until stop is called.
func runInBackground(mgr *settle.Manager) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- mgr.Run(ctx) }()
	return func() { cancel(); orExit(<-stopped) }
}

// waitFor returns the named object of the default namespace, once it is as wanted.
func waitFor[T settle.Object](mgr *settle.Manager, name string, wanted func(T) bool) (obj T) {
	orExit(wait.PollUntilContextTimeout(context.Background(), 10*time.Millisecond, testenv.Patience, true, func(ctx context.Context) (_ bool, err error) {
		obj, err = settle.Get[T](ctx, mgr.Client(), settle.Key{Namespace: "default", Name: name})
		return err == nil && wanted(obj), nil
	}))
	return obj
}

// printWhen waits until a condition of the named Site is true, and prints it.
func printWhen(mgr *settle.Manager, name, condition string) {
	site := waitFor(mgr, name, func(s *Site) bool { return meta.IsStatusConditionTrue(s.Status.Conditions, condition) })
	fmt.Printf("%s is %s (%s)\n", name, condition, meta.FindStatusCondition(site.Status.Conditions, condition).Reason)
}

func orExit(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
