package registry

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// A Write says what is written, and by whom.
type Write struct {
	Kind        *kinds.Kind
	Key         types.NamespacedName // without a name, for a create
	Subresource string
	Manager     string
	DryRun      bool
	User        authenticationv1.UserInfo
	// Warn, if set, passes on the warning of a webhook.
	Warn func(string)
	// Authorize, if set, may refuse the object that is to replace old, which is nil for a new one.
	Authorize func(obj, old kinds.Object) error
}

// Create stores a new object, and takes ownership of obj.
func (r *Registry) Create(w Write, obj kinds.Object) (kinds.Object, error) {
	if err := w.place(obj); err != nil {
		return nil, err
	}
	wipeSystemFields(obj)
	dropRepeatedOwners(obj)
	obj = w.track(w.Kind, w.Kind.New(), obj)
	obj, err := r.prepareNew(w, obj)
	if err != nil {
		return nil, err
	}
	if version := obj.GetResourceVersion(); version != "" && version != "0" && !w.DryRun {
		return nil, errors.New("resourceVersion should not be set on objects to be created")
	}
	if existing := r.Stored(w.Kind, KeyOf(obj)); existing != nil {
		err := apierrors.NewAlreadyExists(w.Kind.Resource(), obj.GetName())
		if existing.GetDeletionTimestamp() != nil {
			err.ErrStatus.Message = "object is being deleted: " + err.ErrStatus.Message
		}
		return nil, err
	}
	return r.save(w, obj)
}

// prepareNew admits, completes and validates an object that any verb is about to create.
func (r *Registry) prepareNew(w Write, obj kinds.Object) (kinds.Object, error) {
	if err := r.admit(w, obj); err != nil {
		return nil, err
	}
	mutated, err := r.mutate(w, obj, nil)
	if err != nil {
		return nil, err
	}
	for {
		obj, isNamed := mutated, mutated.GetName() != "" || mutated.GetGenerateName() == ""
		for attempt := 0; !isNamed && (attempt == 0 || r.Stored(w.Kind, KeyOf(obj)) != nil); attempt++ {
			obj = kinds.Copy(mutated)
			obj.SetName(r.identities.name(w.Kind, obj, attempt))
		}
		wipeSystemFields(obj)
		obj.SetUID(r.identities.uid(w.Kind, obj, w.DryRun))
		obj.SetCreationTimestamp(metav1.Now())
		w.Kind.PrepareCreate(obj)
		if err := cmp.Or(r.allocate(w, obj), w.validate(obj, nil)); err != nil {
			return nil, err
		}
		// Another request may draw the same name while the webhooks are asked.
		if err := r.approve(w, obj, nil); err != nil || isNamed || r.Stored(w.Kind, KeyOf(obj)) == nil {
			return obj, err
		}
	}
}

// admit refuses a new object whose namespace or CRD is missing or on its way out.
func (r *Registry) admit(w Write, obj kinds.Object) error {
	if w.Kind.Is(kinds.Custom) {
		switch crd := r.Stored(r.crds(), types.NamespacedName{Name: w.Kind.Resource().String()}); {
		case crd == nil:
			return apierrors.NewNotFound(w.Kind.Resource(), "")
		case crd.GetDeletionTimestamp() != nil:
			return apierrors.NewForbidden(w.Kind.Resource(), obj.GetName(), errors.New("create not allowed while custom resource definition is terminating"))
		}
	}
	if w.Kind.Is(kinds.ClusterScoped) {
		return nil
	}
	namespaces, name := r.Builtin(corev1.GroupName, "namespaces"), w.Key.Namespace
	switch ns := r.Stored(namespaces, types.NamespacedName{Name: name}); {
	case ns == nil:
		return apierrors.NewNotFound(namespaces.Resource(), name)
	case ns.GetDeletionTimestamp() != nil:
		err := apierrors.NewForbidden(w.Kind.Resource(), obj.GetName(), fmt.Errorf("unable to create new content in namespace %s because it is being terminated", name))
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{
			Type:    corev1.NamespaceTerminatingCause,
			Message: fmt.Sprintf("namespace %s is being terminated", name),
			Field:   "metadata.namespace",
		}}
		return err
	}
	return nil
}

// place puts obj in the request's namespace, and checks that it names no other, nor another object.
func (w Write) place(obj kinds.Object) error {
	if ns := obj.GetNamespace(); ns != "" && ns != w.Key.Namespace && !w.Kind.Is(kinds.ClusterScoped) {
		return apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
	}
	obj.SetNamespace(w.Key.Namespace)
	if w.Key.Name != "" && obj.GetName() != w.Key.Name {
		return apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", obj.GetName(), w.Key.Name))
	}
	return nil
}

// track makes the writer the owner of the fields in which obj differs from live.
func (w Write) track(k *kinds.Kind, live, obj kinds.Object) kinds.Object {
	tracked, err := k.FieldManager(w.Subresource).Update(live, obj, w.Manager)
	if err != nil { // obj does not fit its schema, which is for validation to say
		obj.SetManagedFields(live.GetManagedFields())
		return obj
	}
	return tracked.(kinds.Object)
}

func (w Write) validate(obj, old kinds.Object) error {
	if w.Authorize != nil {
		if err := w.Authorize(obj, old); err != nil {
			return err
		}
	}
	if errs := w.Kind.Validate(obj, old, w.Subresource); len(errs) > 0 {
		return apierrors.NewInvalid(w.Kind.GroupKind(), obj.GetName(), errs)
	}
	return nil
}

func wipeSystemFields(obj kinds.Object) {
	obj.SetUID("")
	obj.SetCreationTimestamp(metav1.Time{})
	obj.SetDeletionTimestamp(nil)
	obj.SetDeletionGracePeriodSeconds(nil)
	obj.SetSelfLink("")
}

func dropRepeatedOwners(obj kinds.Object) {
	owners := obj.GetOwnerReferences()
	var distinct []metav1.OwnerReference
	for _, owner := range owners {
		if !slices.ContainsFunc(distinct, func(o metav1.OwnerReference) bool { return reflect.DeepEqual(o, owner) }) {
			distinct = append(distinct, owner)
		}
	}
	if len(distinct) < len(owners) {
		obj.SetOwnerReferences(distinct)
	}
}
