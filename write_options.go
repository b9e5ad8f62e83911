package settle

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A WriteOption changes a write. One that does not apply to the call makes it fail.
type WriteOption interface {
	applyToWrite(*writeOptions) error
}

type writeOptions struct {
	call        string
	subresource subresource
	dryRun      bool
	force       bool
	ifUnchanged bool
	propagation metav1.DeletionPropagation
	gracePeriod *int64
}

// A writeOption applies to the calls that it lists, or to all if it lists none.
type writeOption struct {
	name  string
	calls []string
	set   func(*writeOptions)
}

func (w writeOption) applyToWrite(o *writeOptions) error {
	if len(w.calls) > 0 && !slices.Contains(w.calls, o.call) {
		return fmt.Errorf("%s applies to %s, not to %s; remove it", w.name, strings.Join(w.calls, " and "), o.call)
	}
	w.set(o)
	return nil
}

// DryRun has the server check the write and reply to it, but store nothing.
func DryRun() WriteOption {
	return writeOption{"DryRun", nil, func(o *writeOptions) { o.dryRun = true }}
}

// Force lets an Apply take over fields that another manager set to something else.
func Force() WriteOption {
	return writeOption{"Force", []string{"Apply"}, func(o *writeOptions) { o.force = true }}
}

// IfUnchanged makes a Delete a conflict if the object has changed since it was read.
func IfUnchanged() WriteOption {
	return writeOption{"IfUnchanged", []string{"Delete"}, func(o *writeOptions) { o.ifUnchanged = true }}
}

// Propagation says what a Delete does to the object's children.
func Propagation(policy metav1.DeletionPropagation) WriteOption {
	return writeOption{"Propagation", []string{"Delete"}, func(o *writeOptions) { o.propagation = policy }}
}

// GracePeriod says how long a deleted Pod has to stop, rounded up to whole seconds.
// Only zero removes the Pod without waiting for its kubelet.
func GracePeriod(d time.Duration) WriteOption {
	seconds := int64(math.Ceil(d.Seconds()))
	if d < 0 {
		seconds = 1 // as the server takes it
	}
	return writeOption{"GracePeriod", []string{"Delete"}, func(o *writeOptions) { o.gracePeriod = &seconds }}
}

// Subresource directs a Get or a write at a subresource of the object of. The
// call's own object is then what that subresource takes and returns:
//
//	c.Update(ctx, pod, settle.Subresource(pod, "status"))
//	c.Create(ctx, &policyv1.Eviction{}, settle.Subresource(pod, "eviction"))
//	settle.Get[*autoscalingv1.Scale](ctx, c, key, settle.Subresource(deployment, "scale"))
//
// Such a Get is live, and takes the object's name from its key.
func Subresource(of Object, name string) interface {
	ReadOption
	WriteOption
} {
	return subresource{of, name}
}

type subresource struct {
	of   Object
	name string
}

func (s subresource) check() error {
	if isNil(s.of) || s.name == "" {
		return errors.New(`the Subresource option needs an object and a name, such as Subresource(pod, "status")`)
	}
	return nil
}

func (s subresource) applyToRead(o *readOptions) error {
	if o.call != "Get" {
		return fmt.Errorf("a subresource belongs to one object; use Get, not %s", o.call)
	}
	o.subresource, o.live = s, true
	return s.check()
}

func (s subresource) applyToWrite(o *writeOptions) error {
	if o.call == "Delete" {
		return errors.New("a subresource cannot be deleted; to evict a Pod, Create an Eviction")
	}
	o.subresource = s
	return s.check()
}
