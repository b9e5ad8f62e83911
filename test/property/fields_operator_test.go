package property

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

// A steppedOperator skips every pass that the case has not asked for. So a case
// knows what each Ensure met and what it left, and comes out the same each time.
type steppedOperator struct {
	*harness.Operator
	c       *fieldsCase
	version string // of the child's kind

	mu     sync.Mutex
	asked  *passRequest
	stored []*unstructured.Unstructured // the child after each write to it that was no dry run; nil when gone
	failed error                        // to read it
}

type passRequest struct {
	generation int64         // of the parent
	child      settle.Object // if nil, the pass only looks at the parent
	done       chan passResult
}

type passResult struct {
	parent *Parent // as the pass found it
	err    error   // of Ensure
	stored []*unstructured.Unstructured
}

func (c *fieldsCase) startOperator() *steppedOperator {
	o := &steppedOperator{c: c, version: c.someVersion()}
	o.Operator = c.env.NewOperator(settle.NewManager, c.config, func(opts *settle.Options) { opts.Logger = slog.New(slog.DiscardHandler) })
	isReal := func(r faults.Request) bool { return !r.Query.Has("dryRun") }
	o.Always(faults.Match{Verb: faults.Write, Resource: c.plural, If: isReal}, faults.After(func(faults.Request) {
		live, err := c.get()
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.stored = append(o.stored, live); err != nil {
			o.failed = err
		}
	}))

	c.ok(settle.Register(o.Manager, settle.Controller[*Parent]{
		Name: "parent", Owns: []settle.Object{o.asChild(object{})}, Conditions: parentConditions, Reconcile: o.reconcile,
	}))
	o.Start()
	return o
}

// asChild returns intent as the reconciler would build it.
func (o *steppedOperator) asChild(intent object) settle.Object {
	obj := o.c.named(o.version, intent)
	if !o.c.typed {
		return obj
	}
	typed, err := o.c.scheme.New(obj.GroupVersionKind())
	o.c.ok(err)
	o.c.ok(runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(obj.Object, typed, true))
	return typed.(settle.Object)
}

func (o *steppedOperator) reconcile(ctx context.Context, p *settle.Pass, parent *Parent) error {
	o.mu.Lock()
	request := o.asked
	if request == nil || parent.Generation < request.generation {
		o.mu.Unlock()
		return settle.Skip
	}
	o.asked, o.stored = nil, nil
	o.mu.Unlock()

	result := passResult{parent: parent.DeepCopyObject().(*Parent), err: settle.Skip}
	if request.child != nil {
		result.err = p.Ensure(ctx, request.child, o.c.options...)
	}
	o.mu.Lock()
	result.stored = o.stored
	o.mu.Unlock()
	request.done <- result
	return result.err
}

// ensure runs one pass with intent, once the operator has seen the child as it is.
func (o *steppedOperator) ensure(intent object) passResult {
	c := o.c
	testenv.Eventually(c, func() error {
		cached, err := settle.Get[*metav1.PartialObjectMetadata](c.ctx, o.Client(), c.address, settle.OfKind(c.GroupKind().WithVersion(o.version)))
		switch {
		case c.live == nil && apierrors.IsNotFound(err):
			return nil
		case err == nil && (c.live == nil || cached.ResourceVersion != c.live.GetResourceVersion()):
			return fmt.Errorf("the operator still sees the child at version %s", cached.ResourceVersion)
		}
		return err
	})
	result := o.pass(o.asChild(intent))
	if n := len(result.stored); n > 0 {
		c.live = result.stored[n-1]
	}
	return result
}

// parent returns the parent as the last pass has left it.
func (o *steppedOperator) parent() *Parent { return o.pass(nil).parent }

func (o *steppedOperator) pass(child settle.Object) (result passResult) {
	request := &passRequest{o.c.parent.GetGeneration(), child, make(chan passResult, 1)}
	o.mu.Lock()
	o.asked = request
	o.mu.Unlock()
	o.c.ok(o.Wake("parent", settle.KeyOf(o.c.parent)))
	select {
	case result = <-request.done:
	case <-time.After(testenv.Patience):
		o.c.failf("No pass came to an end in %v.", testenv.Patience)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.c.ok(o.failed)
	return result
}
