package settle

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
)

// A WriteOption changes a write. One that does not apply to the call makes it fail.
type WriteOption interface {
	applyToWrite(*access.WriteOptions) error
}

// writeOptions gathers the options of a call.
func writeOptions(call string, opts []WriteOption) (o access.WriteOptions) {
	o.Call = call
	for _, opt := range opts {
		if opt == nil {
			o.Err = fmt.Errorf("%s was given a nil option; leave it out", call)
		} else if o.Err == nil {
			o.Err = opt.applyToWrite(&o)
		}
	}
	return o
}

// A writeOption applies to the calls that it lists, or to all if it lists none.
type writeOption struct {
	name  string
	calls []string
	set   func(*access.WriteOptions)
}

func (w writeOption) applyToWrite(o *access.WriteOptions) error {
	if len(w.calls) > 0 && !slices.Contains(w.calls, o.Call) {
		return fmt.Errorf("%s applies to %s, not to %s; remove it", w.name, strings.Join(w.calls, " and "), o.Call)
	}
	w.set(o)
	return nil
}

// DryRun has the server check the write and reply to it, but store nothing.
func DryRun() WriteOption {
	return writeOption{"DryRun", nil, func(o *access.WriteOptions) { o.DryRun = true }}
}

// Force lets an Apply take over fields that another manager set to something else.
func Force() WriteOption {
	return writeOption{"Force", []string{"Apply"}, func(o *access.WriteOptions) { o.Force = true }}
}

// FieldManager makes the write under another name in managedFields: at most 128 bytes of
// printable characters. Give each of one controller's Applies to the same object its
// own, or each removes the others' fields. Such an Apply takes over nothing that was
// applied under another name, and conflicts with the rest of the operator as with anybody.
func FieldManager(name string) WriteOption { return fieldManager(name) }

type fieldManager string

func (name fieldManager) applyToWrite(o *access.WriteOptions) error {
	if name == "" {
		return errors.New("FieldManager was given an empty name; pass one, or leave the option out")
	}
	if errs := metavalidation.ValidateFieldManager(string(name), field.NewPath("FieldManager")); len(errs) > 0 {
		return fmt.Errorf("%w; use at most 128 bytes of printable characters", errs[0])
	}
	set := func(o *access.WriteOptions) { o.FieldManager = string(name) }
	return writeOption{"FieldManager", []string{"Create", "Update", "Patch", "Apply", "Edit"}, set}.applyToWrite(o)
}

// IfUnchanged makes a Delete a conflict if the object has changed since it was read.
func IfUnchanged() WriteOption {
	return writeOption{"IfUnchanged", []string{"Delete"}, func(o *access.WriteOptions) { o.IfUnchanged = true }}
}

// Propagation says what a Delete does to the object's children.
func Propagation(policy metav1.DeletionPropagation) WriteOption {
	return writeOption{"Propagation", []string{"Delete"}, func(o *access.WriteOptions) { o.Propagation = policy }}
}

// GracePeriod says how long a deleted Pod has to stop, rounded up to whole seconds.
// Only zero removes the Pod without waiting for its kubelet.
func GracePeriod(d time.Duration) WriteOption {
	seconds := int64(math.Ceil(d.Seconds()))
	if d < 0 {
		seconds = 1 // as the server takes it
	}
	return writeOption{"GracePeriod", []string{"Delete"}, func(o *access.WriteOptions) { o.GracePeriod = &seconds }}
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
	return subresource{Of: of, Name: name}
}

type subresource access.Subresource

func (s subresource) check() error {
	if object.IsNil(s.Of) || s.Name == "" {
		return errors.New(`the Subresource option needs an object and a name, such as Subresource(pod, "status")`)
	}
	return nil
}

func (s subresource) applyToRead(o *access.ReadOptions) error {
	if o.Call != "Get" {
		return fmt.Errorf("a subresource belongs to one object; use Get, not %s", o.Call)
	}
	o.Subresource, o.Live = access.Subresource(s), true
	return s.check()
}

func (s subresource) applyToWrite(o *access.WriteOptions) error {
	if o.Call == "Delete" {
		return errors.New("a subresource cannot be deleted; to evict a Pod, Create an Eviction")
	}
	o.Subresource = access.Subresource(s)
	return s.check()
}
