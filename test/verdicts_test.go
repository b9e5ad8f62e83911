package test

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// This file checks what became of children. An argument named like gives only a kind and a key.

func lookUp(e *env, like settle.Object) (*unstructured.Unstructured, error) {
	return settle.Get[*unstructured.Unstructured](e.Context(), e.User, settle.KeyOf(like), settle.OfKind(like.GetObjectKind().GroupVersionKind()))
}

// current returns what the server holds now.
func current(e *env, like settle.Object) *unstructured.Unstructured {
	e.Helper()
	u, err := lookUp(e, like)
	e.OK(err)
	return u
}

func currentOfEach(e *env, likes ...settle.Object) (all []settle.Object) {
	e.Helper()
	for _, like := range likes {
		all = append(all, current(e, like))
	}
	return all
}

// printed is what kubectl prints for a JSONPath template. A missing field prints nothing.
func printed(e *env, u *unstructured.Unstructured, template string) string {
	e.Helper()
	path := jsonpath.New("").AllowMissingKeys(true)
	var text strings.Builder
	e.OK(path.Parse(template))
	e.OK(path.Execute(&text, u.Object))
	return text.String()
}

// holds checks what a JSONPath template prints for the object.
func holds(e *env, like settle.Object, template, want string) error {
	e.Helper()
	u, err := lookUp(e, like)
	if err != nil {
		return err
	}
	return harness.Equal(template, printed(e, u, template), want)
}

// survive checks that these very objects exist, and are not being deleted.
func survive(e *env, originals ...settle.Object) (failures error) {
	for _, original := range originals {
		switch u, err := lookUp(e, original); {
		case err != nil:
			failures = errors.Join(failures, err)
		case u.GetUID() != original.GetUID():
			failures = errors.Join(failures, fmt.Errorf("%s %s was deleted and made again", u.GetKind(), u.GetName()))
		case u.GetDeletionTimestamp() != nil:
			failures = errors.Join(failures, fmt.Errorf("%s %s is being deleted", u.GetKind(), u.GetName()))
		}
	}
	return failures
}

func awaitDeleted(e *env, likes ...settle.Object) {
	e.Helper()
	for _, like := range likes {
		e.Eventually(func() error {
			if _, err := lookUp(e, like); !apierrors.IsNotFound(err) {
				return errors.Join(fmt.Errorf("%s %s has not gone", like.GetObjectKind().GroupVersionKind().Kind, like.GetName()), err)
			}
			return nil
		})
	}
}

// deleteOwner deletes the widget "w", and does not wait for it to go.
func deleteOwner(e *env, policy metav1.DeletionPropagation) {
	e.Helper()
	e.OK(e.User.Delete(e.Context(), &Widget{ObjectMeta: e.Meta("w")}, settle.Propagation(policy)))
}

func awaitFinalizers(e *env, name string, want ...string) {
	e.Helper()
	harness.Await(e, e.Key(name), func(w *Widget) error {
		return harness.Equal("finalizers", fmt.Sprint(slices.Sorted(slices.Values(w.Finalizers))), fmt.Sprint(want))
	})
}

// awaitState waits until a condition of a widget is True for its generation, whatever the reason.
func awaitState(e *env, name, state string) {
	e.Helper()
	harness.Await(e, e.Key(name), func(w *Widget) error {
		if c := meta.FindStatusCondition(w.Status.Conditions, state); c == nil || c.Status != metav1.ConditionTrue || c.ObservedGeneration != w.Generation {
			return fmt.Errorf("want %s to be %s at generation %d, got %+v", name, state, w.Generation, w.Status.Conditions)
		}
		return nil
	})
}

// storedWrites returns the operator's writes to a resource, dry runs aside.
func storedWrites(o *operator, resource string) []faults.Request {
	return o.Requests(faults.Match{Verb: faults.Write, Resource: resource, If: func(r faults.Request) bool { return !r.Query.Has("dryRun") }})
}

// staysQuiet checks that the widget "w" is Ready, and that further passes send nothing, not even a dry run.
func staysQuiet(e *env, o *operator) {
	e.Helper()
	e.awaitReady("w")
	o.rerun("w")
	o.ClearLog()
	o.rerun("w")
	e.OK(harness.Equal("writes once it has settled", fmt.Sprint(o.Writes()), "[]"))
}

// catchUp waits until the operator's cache has what the server holds, and a pass has seen that.
func catchUp(e *env, o *operator, like settle.Object) {
	e.Helper()
	e.Eventually(func() error {
		cached, err := settle.Get[*metav1.PartialObjectMetadata](e.Context(), o.Client(), settle.KeyOf(like), settle.OfKind(like.GetObjectKind().GroupVersionKind()))
		if err != nil {
			return err
		}
		return holds(e, like, "{.metadata.resourceVersion}", cached.ResourceVersion)
	})
	o.rerun("w")
}
