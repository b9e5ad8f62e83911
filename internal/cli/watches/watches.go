// Package watches runs the controllers that Operator SDK's watches.yaml describes. It has what
// all of its entries share: the file, the flags, the annotations and the conditions. What an
// entry runs, such as a chart, comes from a [Type].
package watches

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/manifest"
)

// A Controller is that of one entry.
type Controller = settle.Controller[*unstructured.Unstructured]

// A Type is one kind of thing that an entry can run.
type Type struct {
	// Markers are the keys that make an entry one of this type. Keys are the others that it may have.
	Markers, Keys []string
	// Expand, if set, is applied to all text in an entry before any is read.
	Expand func(string) string
	// Open reads those keys, and loads what they name. It does not contact a cluster.
	Open func(*Watch) (Content, error)
}

// Content is what an entry runs.
type Content interface {
	// Register completes c, which has what the shared keys and flags say, and adds it to m.
	Register(m *settle.Manager, c Controller) error
	// Needs works out what a project must generate. samples are objects of the entry's kind.
	Needs(ctx context.Context, samples []*unstructured.Unstructured) (Needs, error)
}

// Needs is what content needs in a cluster and in an image.
type Needs struct {
	Spec  apiextensionsv1.JSONSchemaProps
	Rules []rbacv1.PolicyRule // beyond those for the entry's own kind
	Image ImageNeeds
	// Memory is what the programs that it starts may use, in bytes.
	Memory int64
}

// ImageNeeds is what content needs in the operator's image, beside settle.
type ImageNeeds struct {
	// Files has the path on this machine of each file, by the name that the
	// entry gives it: with slashes, and absolute or from the watches file's directory.
	Files map[string]string
	// Programs must be on PATH, and so have to come from a base image.
	Programs []string
}

// A Watch is one entry.
type Watch struct {
	manifest.Entry
	Kind    schema.GroupVersionKind
	Content Content

	dir      string
	selector labels.Selector // nil if there is none
	period   *time.Duration  // nil leaves it to the flag
	workers  int
}

// Dir returns the file's directory.
func (w *Watch) Dir() string { return w.dir }

// Path returns where a path in the entry leads: from the file's directory, or else from the working one.
func (w *Watch) Path(name string) string {
	beside := filepath.Join(w.dir, name)
	if _, err := os.Stat(beside); err != nil || filepath.IsAbs(name) {
		return name
	}
	return beside
}

// Read reads a watches file, and opens each entry by its type.
func Read(file string, types ...Type) (watches []*Watch, err error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	entries, err := manifest.ParseEntries(file, data)
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s has no entry; add one with a group, a version, a kind and what to run", file)
	}
	for _, entry := range entries {
		w := &Watch{Entry: entry, dir: filepath.Dir(file)}
		if err := w.open(types); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(watches, func(other *Watch) bool { return other.Kind.GroupKind() == w.Kind.GroupKind() }) {
			return nil, w.Errorf("kind", "%s has an entry already; keep one, since each would reconcile the same objects", w.Kind.GroupKind())
		}
		watches = append(watches, w)
	}
	return watches, nil
}

func (w *Watch) open(types []Type) (err error) {
	var markers []string
	for _, t := range types {
		if markers = append(markers, t.Markers...); !slices.ContainsFunc(t.Markers, w.Has) {
			continue
		}
		if t.Expand != nil {
			w.Expand(t.Expand)
		}
		shared := []string{"group", "version", "kind", "selector", "reconcilePeriod", "maxConcurrentReconciles"}
		if err := cmp.Or(w.Only(slices.Concat(shared, t.Markers, t.Keys)...), w.readKind(), w.readOptions()); err != nil {
			return err
		}
		w.Content, err = t.Open(w)
		return err
	}
	return w.Errorf("", "the entry has nothing to run; give it the key %s", strings.Join(markers, " or "))
}

func (w *Watch) readKind() error {
	kind := &w.Kind
	switch err := cmp.Or(w.Decode("group", &kind.Group, "text"), w.Decode("version", &kind.Version, "text"), w.Decode("kind", &kind.Kind, "text")); {
	case err != nil:
		return err
	case kind.Group != "" && len(validation.IsDNS1123Subdomain(kind.Group)) > 0:
		return w.Errorf("group", `the group %q must be a DNS name in lower case, such as "shop.example.com"`, kind.Group)
	case len(validation.IsDNS1035Label(kind.Version)) > 0:
		return w.Errorf("version", `the version %q must look like "v1" or "v1alpha1"`, kind.Version)
	case len(validation.IsDNS1035Label(strings.ToLower(kind.Kind))) > 0:
		return w.Errorf("kind", `the kind %q must be letters and digits, such as "Widget"`, kind.Kind)
	}
	return nil
}

func (w *Watch) readOptions() (err error) {
	var selector *metav1.LabelSelector
	var period *metav1.Duration
	const aPeriod, aCount = `a time such as "30s" or "10m"`, "a whole number above zero"
	switch err := cmp.Or(
		w.Decode("selector", &selector, "a label selector, with matchLabels or matchExpressions, whose values are text"),
		w.Decode("reconcilePeriod", &period, aPeriod), w.Decode("maxConcurrentReconciles", &w.workers, aCount),
	); {
	case err != nil:
		return err
	case period != nil && period.Duration < 0:
		return w.Errorf("reconcilePeriod", "reconcilePeriod must be %s", aPeriod)
	case w.Has("maxConcurrentReconciles") && w.workers < 1:
		return w.Errorf("maxConcurrentReconciles", "maxConcurrentReconciles must be %s", aCount)
	case period != nil:
		w.period = &period.Duration
	}
	if selector != nil {
		if w.selector, err = metav1.LabelSelectorAsSelector(selector); err != nil {
			return w.Errorf("selector", "in selector: %w", err)
		}
	}
	return nil
}
