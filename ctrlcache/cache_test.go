package ctrlcache_test

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/ctrlcache"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// A field that controller-runtime adds would be ignored in silence. Honour it or refuse it in New,
// say so in docs/migrating.md, and then add it here.
func TestEveryUpstreamOptionIsKnown(t *testing.T) {
	for options, known := range map[reflect.Type]string{
		reflect.TypeFor[cache.Options](): "HTTPClient Scheme Mapper SyncPeriod ReaderFailOnMissingInformer DefaultNamespaces " +
			"DefaultLabelSelector DefaultFieldSelector DefaultTransform DefaultWatchErrorHandler DefaultUnsafeDisableDeepCopy " +
			"DefaultEnableWatchBookmarks ByObject NewInformer",
		reflect.TypeFor[cache.ByObject]():            "Namespaces Label Field Transform UnsafeDisableDeepCopy EnableWatchBookmarks SyncPeriod",
		reflect.TypeFor[cache.Config]():              "LabelSelector FieldSelector Transform UnsafeDisableDeepCopy EnableWatchBookmarks SyncPeriod",
		reflect.TypeFor[cache.InformerGetOptions]():  "BlockUntilSynced",
		reflect.TypeFor[toolscache.HandlerOptions](): "Logger ResyncPeriod",
		// Raw and DisableReadYourWritesConsistency are for the client, and mean nothing to either cache.
		reflect.TypeFor[client.GetOptions]():  "Raw UnsafeDisableDeepCopy DisableReadYourWritesConsistency",
		reflect.TypeFor[client.ListOptions](): "LabelSelector FieldSelector Namespace Limit Continue UnsafeDisableDeepCopy DisableReadYourWritesConsistency Raw",
	} {
		var names []string
		for field := range options.Fields() {
			names = append(names, field.Name)
		}
		if got := strings.Join(names, " "); got != known {
			t.Errorf("%v has the fields\n%s\nbut the adapter knows\n%s", options, got, known)
		}
	}
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	onOurs(t, func(e *env) {
		for want, opts := range map[string]cache.Options{
			"NewInformer":                        {NewInformer: toolscache.NewSharedIndexInformer},
			"Namespaces for Node":                {ByObject: map[client.Object]cache.ByObject{&corev1.Node{}: {Namespaces: map[string]cache.Config{}}}},
			"ByObject, for *ctrlcache_test.Widg": {ByObject: map[client.Object]cache.ByObject{&Widget{}: {}}},
			"ByObject, for Widget":               {Scheme: newScheme(), ByObject: map[client.Object]cache.ByObject{&Widget{}: {}}},
			"not nil":                            {ByObject: map[client.Object]cache.ByObject{nil: {}}},
		} {
			_, err := ctrlcache.New(e.cfg, opts)
			harness.Fails(e, err, want)
		}
		_, err := ctrlcache.New(nil, cache.Options{})
		harness.Fails(e, err, "rest.Config is nil")
	})
}

func wantErrorType[E error](e *env, err error) {
	e.Helper()
	if _, ok := errors.AsType[E](err); !ok {
		e.Fatalf("got %v, want a %v", err, reflect.TypeFor[E]())
	}
}

func TestErrorsHaveUpstreamsTypes(t *testing.T) {
	onBoth(t, func(e *env) {
		c := e.cache(cache.Options{})
		wantErrorType[*cache.ErrCacheNotStarted](e, c.Get(e.Context(), keyOf("a"), &corev1.ConfigMap{}))
		wantErrorType[*cache.ErrCacheNotStarted](e, c.List(e.Context(), &corev1.ConfigMapList{}))
		e.start(c)
		harness.Fails(e, c.Start(e.Context()), "already started")
		if err := c.Get(e.Context(), keyOf("a"), &Widget{}); !runtime.IsNotRegisteredError(err) {
			e.Errorf("a type that the scheme lacks gave %v", err)
		}
		missing := &unstructured.Unstructured{} // upstream's metadata watch can leave a goroutine behind, which ends a bubble in a panic
		missing.SetGroupVersionKind(widgetKind())
		wantErrorType[*meta.NoKindMatchError](e, c.Get(e.Context(), keyOf("a"), missing))
		e.installWidgets()
		if err := c.Get(e.Context(), keyOf("a"), missing); !apierrors.IsNotFound(err) {
			e.Errorf("once the kind is installed, got %v", err)
		}

		e.faults.Always(faults.Match{Resource: "secrets"}, faults.Fail(http.StatusForbidden))
		ctx, cancel := context.WithTimeout(e.Context(), time.Second)
		defer cancel()
		if err := c.List(ctx, &corev1.SecretList{}); !apierrors.IsTimeout(err) || c.WaitForCacheSync(ctx) {
			e.Errorf("a forbidden kind gave %v, or synced", err)
		}
	})
}

func TestReaderFailOnMissingInformer(t *testing.T) {
	onBoth(t, func(e *env) {
		c := e.running(cache.Options{ReaderFailOnMissingInformer: true})
		wantErrorType[*cache.ErrResourceNotCached](e, c.Get(e.Context(), keyOf("a"), &corev1.ConfigMap{}))
		e.informer(c)
		e.wantList(c, "")
		otherForm := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
		wantErrorType[*cache.ErrResourceNotCached](e, c.List(e.Context(), otherForm))
	})
}

func TestAReadWatchesOnlyTheNamespaceItNeeds(t *testing.T) {
	for name, opts := range map[string]cache.Options{
		"of several":          {DefaultNamespaces: map[string]cache.Config{"default": {}, "kube-public": {}}},
		"by a field selector": {DefaultFieldSelector: fields.OneTermEqualSelector("metadata.namespace", "default")},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(e *env) {
				e.wantList(e.running(opts), "")
				requests := e.faults.Requests(configMaps())
				if len(requests) != 1 || requests[0].Namespace != "default" {
					e.Errorf("it sent %v", requests)
				}
			})
		})
	}
}

func TestRemoveInformer(t *testing.T) {
	onBoth(t, func(e *env) {
		e.put("a", "1")
		c := e.running(cache.Options{})
		informer := e.informer(c)
		r := e.record(informer)
		r.want("initial a=1")
		for range 2 {
			e.OK(c.RemoveInformer(e.Context(), &corev1.ConfigMap{}))
		}
		e.pass(time.Second)
		e.put("a", "2")
		r.want()
		if !informer.IsStopped() || e.faults.CutWatches(configMaps()) != 0 {
			e.Error("it still runs")
		}
		_, err := informer.AddEventHandler(r)
		harness.Fails(e, err, "stopped already")
		harness.Fails(e, informer.AddIndexers(toolscache.Indexers{"x": toolscache.MetaNamespaceIndexFunc}), "stopped already")
		e.wantList(c, "a=2") // from a new informer
	})
}

func TestStartWaitsForHandlers(t *testing.T) {
	onBoth(t, func(e *env) {
		e.put("a", "1")
		c := e.cache(cache.Options{})
		informer := e.informer(c)
		slow := (&recorder{e: e, gate: make(chan struct{})}).on(informer, toolscache.HandlerOptions{})
		ctx, stop := context.WithCancel(e.Context())
		stopped := make(chan error, 1)
		go func() { stopped <- c.Start(ctx) }()
		if !c.WaitForCacheSync(ctx) {
			e.Error("it did not sync")
		}
		e.pass(time.Second)
		stop()
		if e.pass(time.Second); len(stopped) > 0 {
			e.Error("Start returned while a handler ran")
		}
		close(slow.gate)
		if e.OK(<-stopped); !informer.IsStopped() {
			e.Error("the informer has not stopped")
		}
	})
}

func TestAWatchErrorHandlerCanDropAKindThatIsGone(t *testing.T) {
	onBoth(t, func(e *env) {
		crd := e.installWidgets()
		var c cache.Cache
		var failed atomic.Value
		c = e.running(cache.Options{Scheme: newScheme(), DefaultWatchErrorHandler: func(ctx context.Context, r *toolscache.Reflector, err error) {
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
			if apierrors.IsNotFound(err) && c.RemoveInformer(ctx, &Widget{}) == nil {
				failed.Store(r.TypeDescription())
			}
		}})
		informer, err := c.GetInformer(e.Context(), &Widget{})
		e.OK(err)
		e.OK(e.user.Delete(e.Context(), crd))
		if e.pass(time.Minute); !informer.IsStopped() || failed.Load() != "*ctrlcache_test.Widget" {
			e.Errorf("the handler was told of %v", failed.Load())
		}
	})
}

func TestIndexers(t *testing.T) {
	onBoth(t, func(e *env) {
		e.put("a", "1")
		e.put("b", "2")
		c := e.running(cache.Options{})
		informer := e.informer(c)
		byHand := toolscache.Indexers{"field:value": func(obj any) ([]string, error) {
			return []string{"default/" + obj.(*corev1.ConfigMap).Data["value"]}, nil
		}}
		e.OK(informer.AddIndexers(byHand))
		e.put("c", "2")
		e.pass(0)
		e.wantList(c, "b=2 c=2", client.MatchingFields{"value": "2"})
		harness.Fails(e, c.List(e.Context(), &corev1.ConfigMapList{}, client.MatchingFields{"other": "2"}), "Index with name field:other does not exist")
		harness.Fails(e, c.IndexField(e.Context(), &corev1.ConfigMap{}, "value", func(client.Object) []string { return nil }), "indexer conflict")
		harness.Fails(e, informer.AddIndexers(toolscache.Indexers{toolscache.NamespaceIndex: toolscache.MetaNamespaceIndexFunc}), "indexer conflict")
	})
}

func TestTheGivenClientAndMapperAreUsed(t *testing.T) {
	onBoth(t, func(e *env) {
		e.put("a", "1")
		httpClient, err := rest.HTTPClientFor(e.cfg)
		e.OK(err)
		mapper := meta.NewDefaultRESTMapper(nil)
		mapper.Add(corev1.SchemeGroupVersion.WithKind("ConfigMap"), meta.RESTScopeNamespace)
		unused := faults.New()
		unused.Always(faults.Match{}, faults.Refuse())
		e.cfg = unused.Wrap(e.cfg)
		e.wantList(e.running(cache.Options{HTTPClient: httpClient, Mapper: mapper}), "a=1")
		if all := e.faults.Requests(faults.Match{}); len(all) != 1 {
			e.Errorf("it needed one watch and no discovery, but sent %v", all)
		}
	})
}

func TestBookmarksCanBeTurnedOff(t *testing.T) {
	onOurs(t, func(e *env) {
		c := e.running(cache.Options{
			DefaultEnableWatchBookmarks: new(false),
			ByObject:                    map[client.Object]cache.ByObject{&corev1.Secret{}: {EnableWatchBookmarks: new(true)}},
		})
		e.OK(c.List(e.Context(), &corev1.SecretList{}))
		r := e.record(e.informer(c))
		e.put("a", "1")
		r.want("add a=1")
		for _, watch := range e.faults.Requests(faults.Match{Verb: "watch"}) {
			if asked := watch.Query.Get("allowWatchBookmarks") == "true"; asked != (watch.Resource == "secrets") {
				e.Errorf("bookmarks for %s: %v", watch.Resource, asked)
			}
		}
	})
}

func TestReadersOwnWhatTheyGet(t *testing.T) {
	onOurs(t, func(e *env) {
		e.put("a", "1")
		c := e.running(cache.Options{DefaultUnsafeDisableDeepCopy: new(true)})
		for range 4 { // enough for it to be kept decoded
			cm := &corev1.ConfigMap{Immutable: new(true)}
			if e.OK(c.Get(e.Context(), keyOf("a"), cm)); describe(cm) != "a=1" || cm.Immutable != nil {
				e.Fatalf("got %v", cm)
			}
			cm.Data["value"] = "scribbled"
		}
	})
}
