package settle

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle/internal/cache"
)

const defaultShutdownGrace = 20 * time.Second

// Options configure a [Manager]. Only Name is required. With nothing else set,
// the manager opens no port and takes no Lease.
type Options struct {
	// Name identifies the program in the cluster: it is the field manager of its
	// writes, the source of its Events, and part of its finalizers. It must be a
	// DNS label, such as "database-operator", and must not change between releases.
	Name string
	// Scheme maps Go types to kinds. If nil, it holds the built-in kinds.
	Scheme *runtime.Scheme
	// Logger receives the runtime's log. If nil, it is slog.Default().
	Logger *slog.Logger
	// Kubeconfig is the file that LoadConfig reads. NewManager does not use it.
	Kubeconfig string

	// Namespaces limits the cache of every namespaced kind, and so what
	// controllers see. If empty, all namespaces are cached.
	Namespaces []string
	// Kinds changes how single kinds are cached.
	Kinds []KindOptions
	// HotSetBytes bounds the objects that are kept decoded, for all kinds together.
	// Raise it if passes read the same few thousand objects over and over. If
	// zero, it is a few megabytes.
	HotSetBytes int

	// ShutdownGrace is how long passes and background functions may go on once
	// Run's context has ended. If zero, it is 20 s.
	ShutdownGrace time.Duration
}

// KindOptions change how one kind is cached, in all of its versions.
type KindOptions struct {
	// Kind is an empty object of the kind, such as &corev1.Pod{}.
	Kind Object
	// Namespaces replaces Options.Namespaces for this kind, unless it is empty.
	// To cache it everywhere, list metav1.NamespaceAll.
	Namespaces []string
	// Labels and Fields leave out the objects that they do not match. To cached
	// reads, those do not exist.
	Labels labels.Selector
	Fields fields.Selector
	// JSON holds a built-in kind as JSON instead of protobuf. That is slower, but
	// unstructured reads then show fields that are newer than the Go type.
	JSON bool
	// Bodies says when to fetch more than an object's metadata.
	Bodies Bodies
}

// Bodies says when the cache fetches more of an object than its metadata. The
// zero value means BodiesOnDemand for Secrets, and BodiesAlways for other kinds.
type Bodies string

const (
	// BodiesAlways watches whole objects.
	BodiesAlways Bodies = "Always"
	// BodiesOnDemand watches metadata, less kubectl's last-applied-configuration
	// annotation. A body is fetched when it is read, and held until it changes.
	BodiesOnDemand Bodies = "OnDemand"
)

// complete checks o and fills in its defaults.
func (o *Options) complete() error {
	if err := checkName("Options.Name", o.Name); err != nil {
		return err
	}
	if o.HotSetBytes < 0 || o.ShutdownGrace < 0 {
		return errors.New("Options.HotSetBytes and Options.ShutdownGrace cannot be negative; leave them zero for the defaults")
	}
	o.ShutdownGrace = cmp.Or(o.ShutdownGrace, defaultShutdownGrace)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Scheme == nil {
		o.Scheme = runtime.NewScheme()
		return builtin.AddToScheme(o.Scheme)
	}
	return nil
}

func checkName(setting, name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%s is %q; set it to at most 63 lower-case letters, digits and dashes, such as \"database\"", setting, name)
	}
	return nil
}

// scopes returns how each kind is cached.
func (o *Options) scopes(k *kinds) (func(schema.GroupKind) cache.Scope, error) {
	namespaces, err := namespaceSet("Options.Namespaces", o.Namespaces)
	if err != nil {
		return nil, err
	}
	standard := func(gk schema.GroupKind) cache.Scope {
		return cache.Scope{Namespaces: namespaces, OnDemand: gk == schema.GroupKind{Kind: "Secret"}}
	}
	special := map[schema.GroupKind]cache.Scope{}
	for i, kind := range o.Kinds {
		gvk, err := k.of(kind.Kind)
		if _, listed := special[gvk.GroupKind()]; err == nil && listed {
			err = fmt.Errorf("%s is listed twice; merge the entries", gvk.Kind)
		}
		if err == nil {
			special[gvk.GroupKind()], err = kind.narrow(standard(gvk.GroupKind()))
		}
		if err != nil {
			return nil, fmt.Errorf("Options.Kinds[%d]: %w", i, err)
		}
	}
	return func(gk schema.GroupKind) cache.Scope {
		if scope, ok := special[gk]; ok {
			return scope
		}
		return standard(gk)
	}, nil
}

func (o KindOptions) narrow(scope cache.Scope) (_ cache.Scope, err error) {
	switch o.Bodies {
	case BodiesAlways, BodiesOnDemand:
		scope.OnDemand = o.Bodies == BodiesOnDemand
	case "":
	default:
		return scope, fmt.Errorf("there is no Bodies %q; use settle.BodiesAlways or settle.BodiesOnDemand", o.Bodies)
	}
	if o.Labels != nil && !o.Labels.Empty() {
		if _, selectable := o.Labels.Requirements(); !selectable {
			return scope, errors.New("the label selector matches nothing; remove it, or the kind's entry")
		}
		scope.Labels = o.Labels
	}
	if o.Fields != nil && !o.Fields.Empty() {
		scope.Fields = o.Fields
	}
	scope.JSON = o.JSON
	if len(o.Namespaces) > 0 {
		scope.Namespaces, err = namespaceSet("Namespaces", o.Namespaces)
	}
	return scope, err
}

// namespaceSet returns namespaces sorted and without repeats, or nil for all.
func namespaceSet(setting string, namespaces []string) ([]string, error) {
	for _, namespace := range namespaces {
		if namespace == "" && len(namespaces) == 1 {
			return nil, nil
		}
		if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
			return nil, fmt.Errorf("%s holds %q, which cannot be a namespace: %s", setting, namespace, strings.Join(problems, "; "))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces))), nil
}
