package property

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
)

// The parents are at home. No owner reference reaches the other namespace.
const home, elsewhere = "default", "kube-public"

func controllers() []string { return []string{"alpha", "beta"} }

// A Plan is what one controller does for one parent.
type Plan struct {
	Unmanaged bool     `json:"unmanaged,omitempty"`
	Children  []string `json:"children,omitempty"` // names of slots
	Style     style    `json:"style,omitempty"`
}

// A style is a way for a pass to go. Those that stop do so after the first child, and still call Prune.
type style string

const (
	succeeds          style = ""
	fails             style = "stops with an error"
	waits             style = "stops with a joined Progressing"
	rollsOut          style = "prunes, and returns Progressing"
	needsSettings     style = "stops with NotFound if the settings are missing"
	awaitsSettings    style = "stops with a plain Progressing if the settings are missing"
	toleratesSettings style = "goes on if the settings are missing"
)

// A slot is a child that a plan can ask for. Each controller that wants it puts a key of its own there.
type slot struct {
	name string
	resource
	namespace  string
	retainedBy []string
	contested  bool // all parents give it the same name
}

func secrets() resource    { return resourceOf("v1", "Secret", "secrets") }
func configMaps() resource { return resourceOf("v1", "ConfigMap", "configmaps") }
func claims() resource     { return resourceOf("v1", "PersistentVolumeClaim", "persistentvolumeclaims") }
func accounts() resource   { return resourceOf("v1", "ServiceAccount", "serviceaccounts") }
func roles() resource      { return resourceOf(rbacV1, "ClusterRole", "clusterroles") }

func childResources() []resource {
	return []resource{secrets(), configMaps(), claims(), accounts(), roles()}
}

func slots() []slot {
	return []slot{
		{name: "secret", resource: secrets(), namespace: home},
		{name: "config", resource: configMaps(), namespace: home},
		{name: "claim", resource: claims(), namespace: home},
		{name: "account", resource: accounts(), namespace: home},
		{name: "far-secret", resource: secrets(), namespace: elsewhere},
		{name: "far-role", resource: roles()},
		{name: "retained-claim", resource: claims(), namespace: home, retainedBy: controllers()},
		{name: "retained-far-config", resource: configMaps(), namespace: elsewhere, retainedBy: controllers()},
		{name: "retained-by-alpha", resource: secrets(), namespace: home, retainedBy: []string{"alpha"}},
		{name: "contested-secret", resource: secrets(), namespace: home, contested: true},
		{name: "contested-role", resource: roles(), contested: true},
	}
}

func slotNamed(name string) slot {
	all := slots()
	return all[slices.IndexFunc(all, func(s slot) bool { return s.name == name })]
}

func (s slot) of(parent string) ref {
	if s.contested {
		return ref{s.resource, s.namespace, s.name}
	}
	return ref{s.resource, s.namespace, parent + "-" + s.name}
}

// A ref says where an object is.
type ref struct {
	resource
	namespace, name string
}

func settings() ref { return ref{configMaps(), home, "settings"} }

func (r ref) String() string { return r.Kind + " " + r.name }

func (r ref) object() *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(r.GroupVersionKind)
	obj.SetNamespace(r.namespace)
	obj.SetName(r.name)
	return obj
}

func (r ref) isFar() bool { return r.namespace != home }

// holdsData reports whether deleting the object loses what no pass can make again.
func (r ref) holdsData() bool { return r.resource == secrets() || r.resource == claims() }

// keyOf returns where a controller's key is.
func (r ref) keyOf(controller string) []string {
	if r.resource == secrets() || r.resource == configMaps() {
		return []string{"data", controller}
	}
	return []string{"metadata", "labels", controller}
}

// A scripted controller follows its plan in each parent, and tells the model what it does.
type scripted struct {
	name    string
	model   *model
	crashed func() bool
}

var errCrashed = errors.New("this process has crashed")

func (s scripted) controller() settle.Controller[*Parent] {
	c := settle.Controller[*Parent]{Name: s.name, Reconcile: s.reconcile, Manages: s.manages, MaxBackoff: maxBackoff}
	for _, r := range childResources() {
		c.Owns = append(c.Owns, ref{resource: r}.object())
	}
	if s.name == "alpha" {
		c.Conditions = parentConditions
	}
	if s.model.finalizes[s.name] {
		c.Finalize = s.finalize
	}
	return c
}

func (s scripted) manages(_ context.Context, _ settle.Reader, parent *Parent) (bool, error) {
	return !parent.Spec.Plans[s.name].Unmanaged, nil
}

func (s scripted) reconcile(ctx context.Context, p *settle.Pass, parent *Parent) error {
	if s.crashed() {
		return errCrashed
	}
	plan := parent.Spec.Plans[s.name]
	pass := s.model.beginPass(parent, s.name, p.IdempotencyKey(s.name))
	allows, stop := s.prepare(ctx, p, plan.Style)
	if stop != nil {
		plan.Children = plan.Children[:min(1, len(plan.Children))]
	}
	var errs []error
	for _, name := range plan.Children {
		err := s.ensure(ctx, p, pass, slotNamed(name), parent.Name)
		if errs = append(errs, err); err != nil {
			allows = min(allows, pruneDataless)
		}
	}
	pass.allow(allows)
	err := errors.Join(append(errs, p.Prune(ctx))...)
	switch {
	case err == nil && plan.Style == rollsOut:
		return settle.Progressing("RollingOut", "nearly there")
	case err == nil && plan.Style == awaitsSettings:
		return stop
	}
	return errors.Join(stop, err)
}

// prepare returns what the pass may prune, and the error with which it stops early, if any.
func (s scripted) prepare(ctx context.Context, p *settle.Pass, style style) (_ pruning, stop error) {
	switch style {
	case succeeds, rollsOut:
		return pruneAll, nil
	case fails:
		return pruneNothing, errors.New("it went wrong")
	case waits:
		return pruneDataless, settle.Progressing("Waiting", "not yet")
	}
	_, err := settle.Get[*corev1.ConfigMap](ctx, p, settle.KeyOf(settings().object()))
	switch missing := apierrors.IsNotFound(err); {
	case err == nil || missing && style == toleratesSettings:
		return pruneAll, nil
	case missing && style == awaitsSettings:
		return pruneNothing, settle.Progressing("NoSettings", "waiting for them")
	}
	return pruneNothing, err
}

func (s scripted) ensure(ctx context.Context, p *settle.Pass, pass *pass, slot slot, parent string) error {
	at := slot.of(parent)
	child := at.object()
	if err := unstructured.SetNestedField(child.Object, "bWluZQo0", at.keyOf(s.name)...); err != nil {
		return err
	}
	var options []settle.EnsureOption
	if slices.Contains(slot.retainedBy, s.name) {
		options = append(options, settle.Retain())
	}
	return pass.ensure(slot, at, func() error { return p.Ensure(ctx, child, options...) })
}

// finalize takes long enough for the garbage collector, and the other controller, to get ahead.
func (s scripted) finalize(_ context.Context, p *settle.Pass, parent *Parent) error {
	if time.Sleep(500 * time.Millisecond); s.crashed() {
		return errCrashed
	}
	s.model.finalized(parent, s.name, p.IdempotencyKey(s.name))
	return nil
}
