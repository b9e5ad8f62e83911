package test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// recreate creates an object as it was saved, managedFields included, but for what only the server can set.
func recreate(e *env, saved settle.Object) *unstructured.Unstructured {
	e.Helper()
	u := saved.(*unstructured.Unstructured).DeepCopy()
	for _, path := range []string{"metadata.uid", "metadata.resourceVersion", "metadata.managedFields", "spec.clusterIP", "spec.clusterIPs", "status"} {
		unstructured.RemoveNestedField(u.Object, strings.Split(path, ".")...)
	}
	harness.Create(e, u)
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"managedFields": saved.GetManagedFields()}})
	e.OK(err)
	e.Patch(u, string(patch))
	return u
}

// restore does what Velero does: new UIDs, no owner references and no status, and a label of its own.
func restore(e *env, backup ...settle.Object) (restored []settle.Object) {
	e.Helper()
	for _, saved := range backup {
		saved = afresh(saved)
		saved.SetOwnerReferences(nil)
		saved.SetLabels(labels.Merge(saved.GetLabels(), labels.Set{"velero.io/restore-name": "nightly"}))
		restored = append(restored, recreate(e, saved))
	}
	return restored
}

// lose returns a backup of the objects, and removes them with no cleanup, as the loss of a cluster would.
func lose(e *env, likes ...settle.Object) (backup []settle.Object) {
	e.Helper()
	backup = currentOfEach(e, likes...)
	for _, obj := range backup {
		for _, err := range []error{
			e.User.Delete(e.Context(), afresh(obj)),
			e.TryPatch(afresh(obj), `{"metadata":{"finalizers":null}}`),
		} {
			if !apierrors.IsNotFound(err) {
				e.OK(err)
			}
		}
	}
	awaitDeleted(e, backup...)
	return backup
}

// witnesses returns the operator's ControllerRevisions, which a backup of the whole namespace holds too.
func witnesses(e *env) (all []settle.Object) {
	e.Helper()
	found, err := settle.List[*unstructured.Unstructured](e.Context(), e.User, settle.InNamespace(e.NS), settle.OfKind(appsv1.SchemeGroupVersion.WithKind("ControllerRevision")))
	e.OK(err)
	for _, u := range found {
		if u.GetLabels()["controller.kubernetes.io/hash"] == "" { // or it is a StatefulSet's
			all = append(all, u)
		}
	}
	return all
}

func TestRestoredOwnerGetsItsChildrenBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		restores       int
		wholeNamespace bool
		running        bool // the operator is restored first
	}{
		"chosen kinds":            {restores: 1},
		"the whole namespace":     {restores: 1, wholeNamespace: true},
		"while the operator runs": {restores: 1, wholeNamespace: true, running: true},
		"twice":                   {restores: 2, wholeNamespace: true},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			controller, caching, far := outOfReach(e)
			secret, claim, optional := specimen(e, aSecret), specimen(e, aClaim), specimen(e, aConfigMap)
			rest := controller.Reconcile
			controller.Owns = append([]settle.Object{secret, claim}, far...)
			controller.Reconcile = func(ctx context.Context, p *settle.Pass, w *Widget) error {
				err := errors.Join(ensurePassword(ctx, p, w, "password"), p.Ensure(ctx, afresh(claim), settle.Retain()))
				if w.Spec.Mode == "" {
					err = errors.Join(err, ensureEach(ctx, p, optional))
				}
				return errors.Join(err, rest(ctx, p, w))
			}
			o := settled(e, controller, caching)
			data := printed(e, current(e, secret), "{.data}")

			for range c.restores {
				e.OK(o.Stop())
				lostWitnesses, children, owner := lose(e, witnesses(e)...), lose(e, secret, claim, optional, far[0], far[1]), lose(e, specimen(e, aWidget))
				if o = e.operator(caching).widgets(controller); c.running {
					o.start()
				}
				if c.wholeNamespace {
					restore(e, lostWitnesses...)
				}
				children = restore(e, children...)
				uid := restore(e, owner...)[0].GetUID()
				if !c.running {
					o.start()
				}
				staysQuiet(e, o)
				e.OK(errors.Join(survive(e, children...), holds(e, secret, "{.data}", data), holds(e, secret, "{.metadata.ownerReferences[*].uid}", string(uid))))
			}

			retained := current(e, claim)
			edit(e, specimen(e, aWidget), `{spec: {mode: lean}}`)
			awaitDeleted(e, optional)
			deleteOwner(e, metav1.DeletePropagationBackground)
			awaitDeleted(e, specimen(e, aWidget), secret, far[0], far[1])
			e.OK(survive(e, retained))
		})
	}
}

func TestRestoredChildIsPrunedOrCollectedThoughNeverEnsuredAgain(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*env){
		"pruned":    func(e *env) { resize(e, 1) },
		"collected": func(e *env) { deleteOwner(e, metav1.DeletePropagationBackground) },
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			controller, caching, children := outOfReach(e)
			e.OK(settled(e, controller, caching).Stop())
			restore(e, lose(e, append(witnesses(e), children[0], children[1], specimen(e, aWidget))...)...)
			meanwhile(e)
			e.operator(caching).widgets(controller).start()
			awaitDeleted(e, children...)
		})
	}
}

func TestRestoredChildGoesToNoOtherOwner(t *testing.T) {
	e := newEnv(t)
	child := specimen(e, aConfigMap)
	controller := intending(nil, child)
	e.OK(settled(e, controller).Stop())
	backup := lose(e, child, specimen(e, aWidget))
	restored := restore(e, backup[0])[0]
	e.operator().widgets(controller).start()

	e.widget("stranger", WidgetSpec{})
	awaitState(e, "stranger", "Blocked")
	e.OK(holds(e, child, "{.metadata.resourceVersion}", restored.GetResourceVersion()))
}

func TestCopyOfAChildIsNotTakenForARestoredOne(t *testing.T) {
	e := newEnv(t)
	child := specimen(e, aConfigMap)
	controller := intending(nil, child)
	e.OK(settled(e, controller).Stop())
	backup := lose(e, child, specimen(e, aWidget))
	duplicate := afresh(backup[0])
	duplicate.SetName("copy")
	restored := restore(e, duplicate, backup[0], backup[1])

	o := e.operator().widgets(controller).start()
	staysQuiet(e, o)
	e.OK(errors.Join(survive(e, restored...), holds(e, duplicate, "{.metadata.ownerReferences}", "")))
}

// buckets is a system outside the cluster that honours idempotency keys.
type buckets struct{ byToken sync.Map }

func (b *buckets) count() (n int) {
	b.byToken.Range(func(_, _ any) bool { n++; return true })
	return n
}

func (b *buckets) controller() settle.Controller[*Widget] {
	return settle.Controller[*Widget]{
		Reconcile: func(_ context.Context, p *settle.Pass, _ *Widget) error {
			b.byToken.Store(p.IdempotencyKey("bucket"), nil)
			return nil
		},
		Finalize: func(_ context.Context, p *settle.Pass, _ *Widget) error {
			b.byToken.Delete(p.IdempotencyKey("bucket"))
			return nil
		},
	}
}

func TestRestoredOwnerKeepsItsIdempotencyKey(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		restores     int
		deletedFirst bool // before the operator has seen it
	}{
		"restored":                    {restores: 1},
		"restored twice":              {restores: 2},
		"restored, and deleted first": {restores: 1, deletedFirst: true},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			var outside buckets
			o := settled(e, outside.controller())
			for range c.restores {
				e.OK(o.Stop())
				restore(e, lose(e, specimen(e, aWidget))...)
				if c.deletedFirst {
					deleteOwner(e, metav1.DeletePropagationBackground)
				}
				if o = e.operator().widgets(outside.controller()).start(); !c.deletedFirst {
					staysQuiet(e, o)
					e.OK(harness.Equal("buckets", outside.count(), 1))
				}
			}
			if !c.deletedFirst {
				deleteOwner(e, metav1.DeletePropagationBackground)
			}
			harness.AwaitGone[*Widget](e, e.Key("w"))
			e.OK(harness.Equal("buckets left", outside.count(), 0))
		})
	}
}

// Whoever got the original's key could have Finalize delete the original's bucket.
func TestCopyOfAnOwnerGetsAnIdempotencyKeyOfItsOwn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ elsewhere, forged, originalLost bool }{
		"under another name":                {},
		"in another namespace":              {elsewhere: true},
		"under another name, of a lost one": {originalLost: true},
		"with its record edited to suit":    {forged: true},
		"edited to suit another namespace":  {forged: true, elsewhere: true},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			var outside buckets
			away := e.NewNamespace()
			o := e.operator(alsoCaching(away)).widgets(outside.controller()).start()
			e.widget("original", WidgetSpec{})
			e.awaitReady("original")
			duplicate := current(e, specimen(e, aWidget, called("original")))
			if c.originalLost {
				e.OK(o.Stop())
				lose(e, duplicate)
				e.operator().widgets(outside.controller()).start()
			}

			rename := strings.NewReplacer("original", "duplicate")
			if c.elsewhere {
				rename = strings.NewReplacer(e.NS, away)
			}
			duplicate.SetName(rename.Replace(duplicate.GetName()))
			duplicate.SetNamespace(rename.Replace(duplicate.GetNamespace()))
			if annotations := duplicate.GetAnnotations(); c.forged {
				for key, value := range annotations {
					annotations[key] = rename.Replace(value)
				}
				duplicate.SetAnnotations(annotations)
			}
			restored := restore(e, duplicate)[0]
			e.Eventually(func() error { return holds(e, restored, `{.status.conditions[?(@.type=="Ready")].status}`, "True") })
			e.OK(harness.Equal("buckets", outside.count(), 2))
			e.Delete(afresh(restored))
			awaitDeleted(e, restored)
			e.OK(harness.Equal("buckets left", outside.count(), 1))
		})
	}
}
