package registry

import (
	"errors"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// A Review is a write that awaits admission.
type Review struct {
	Write
	Operation admissionv1.Operation
	// Object is nil for a deletion, and Old for a creation. Neither may be changed.
	Object, Old kinds.Object
	// Yield lets other writers work until call returns.
	Yield func(call func())
}

// Webhooks is what a Registry asks of admission and conversion webhooks.
type Webhooks interface {
	// Mutate returns the review's object, or one to take its place.
	Mutate(Review) (kinds.Object, error)
	Validate(Review) error
	kinds.Converter
}

// errOvertaken says that the object was written while a webhook was called, so the write must begin again.
var errOvertaken = errors.New("the object changed during admission")

// review lets ask call webhooks, which may themselves write.
func (r *Registry) review(w Write, obj, old kinds.Object, ask func(Review) error) error {
	review := Review{Write: w, Operation: admissionv1.Update, Object: obj, Old: old, Yield: func(call func()) {
		<-r.writer
		defer func() { r.writer <- struct{}{} }()
		call()
	}}
	switch {
	case obj == nil:
		review.Operation = admissionv1.Delete
	case old == nil:
		review.Operation = admissionv1.Create
	}
	before := r.record(w.Kind, w.Key)
	if err := ask(review); err != nil || r.record(w.Kind, w.Key) == before {
		return err
	}
	return errOvertaken
}

func (r *Registry) mutate(w Write, obj, old kinds.Object) (mutated kinds.Object, err error) {
	err = r.review(w, obj, old, func(review Review) (err error) {
		mutated, err = r.webhooks.Mutate(review)
		return err
	})
	return mutated, err
}

func (r *Registry) approve(w Write, obj, old kinds.Object) error {
	return r.review(w, obj, old, r.webhooks.Validate)
}

// Approve asks the validating webhooks about a Pod's binding or eviction.
func (r *Registry) Approve(w Write, request kinds.Object) error {
	if err := r.approve(w, request, nil); !errors.Is(err, errOvertaken) {
		return err
	}
	return nil
}
