package webhooks

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

// Mutate calls the mutating webhooks in order, and then once more those that ask for it if the object has changed since.
func (c *Caller) Mutate(review registry.Review) (kinds.Object, error) {
	hooks := c.hooks(mutating, review.Kind)
	left := make([]kinds.Object, len(hooks)) // the object as each left it, if it was called
	for round := range 2 {
		for i, h := range hooks {
			repeats := h.ReinvocationPolicy != nil && *h.ReinvocationPolicy == registrationv1.IfNeededReinvocationPolicy
			if round > 0 && (!repeats || left[i] == nil || equality.Semantic.DeepEqual(left[i], review.Object)) {
				continue
			}
			k := c.match(h, review)
			if k == nil {
				continue
			}
			sent, patch, err := c.ask(h, k, review)
			if err != nil {
				return nil, err
			}
			if len(patch) > 0 && review.Object != nil {
				if review.Object, err = c.patched(review, k, sent, patch); err != nil {
					return nil, apierrors.NewInternalError(fmt.Errorf("applying the patch of the webhook %q: %w", h.Name, err))
				}
			}
			left[i] = review.Object
		}
	}
	return review.Object, nil
}

// Validate calls all the validating webhooks, and returns the first refusal.
func (c *Caller) Validate(review registry.Review) (refusal error) {
	for _, h := range c.hooks(validating, review.Kind) {
		if k := c.match(h, review); k != nil {
			_, _, err := c.ask(h, k, review)
			refusal = cmp.Or(refusal, err)
		}
	}
	return refusal
}

// patched applies a patch to the object that was sent in the version of k, and returns the result in the review's.
func (c *Caller) patched(review registry.Review, k *kinds.Kind, sent, patch []byte) (kinds.Object, error) {
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, err
	}
	if sent, err = operations.Apply(sent); err != nil {
		return nil, err
	}
	if review.Subresource == kinds.Scale {
		k = c.Registry.BodyKind(review.Write)
	}
	obj := k.New() // which is not pruned before it is validated, as a request's body is
	if err := utiljson.Unmarshal(sent, obj); err != nil {
		return nil, err
	}
	if obj.GetObjectKind().GroupVersionKind() != k.GroupVersionKind {
		return nil, errors.New("it changes the apiVersion or kind")
	}
	k.Default(obj)
	return k.Convert(obj, review.Object.GetObjectKind().GroupVersionKind().GroupVersion())
}

// ask calls one webhook with the objects in the version of k. It returns the new one as it was sent, and the patch to it.
func (c *Caller) ask(h hook, k *kinds.Kind, review registry.Review) (sent, patch []byte, err error) {
	var servicePath *string
	if service := h.ClientConfig.Service; service != nil {
		servicePath = service.Path
	}
	path, timeout := pathOf(h.ClientConfig.URL, servicePath), time.Duration(*cmp.Or(h.TimeoutSeconds, new(int32(10))))*time.Second
	request, err := c.request(k, review)
	if err != nil {
		return nil, nil, err
	}
	var response *admissionv1.AdmissionResponse
	review.Yield(func() {
		if _, err = c.await(path); err == nil && len(h.MatchConditions) == 0 {
			response, err = c.send(path, timeout, request)
		}
	})
	switch {
	case errors.Is(err, errNeverServed):
		c.passOver(fmt.Sprintf("webhook %s, for which nothing serves %s", h.Name, path))
		return nil, nil, nil
	case len(h.MatchConditions) > 0:
		return nil, nil, kinds.Unsupported("the matchConditions of the webhook %s", h.Name)
	case err != nil && h.FailurePolicy != nil && *h.FailurePolicy == registrationv1.Ignore:
		return nil, nil, nil
	case err != nil:
		return nil, nil, apierrors.NewInternalError(fmt.Errorf("failed calling webhook %q: %w", h.Name, err))
	}
	for _, warning := range response.Warnings {
		if review.Warn != nil {
			review.Warn(warning)
		}
	}
	if !response.Allowed {
		return nil, nil, denial(h.Name, response.Result)
	}
	return request.Object.Raw, response.Patch, nil
}

// send repeats a review that is refused by a server which is stopping. A process that is
// killed answers nothing, but one that is only cut off from the cluster could still deny.
func (c *Caller) send(path string, timeout time.Duration, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
	review := admissionv1.AdmissionReview{Request: request}
	review.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"))
	for {
		servers, err := c.await(path)
		if err != nil {
			return nil, err
		}
		reply, err := post(c.running, servers[0].handlers[path], path, timeout, review)
		if err == nil && (reply.Response == nil || reply.Response.UID != request.UID) {
			err = errors.New("its reply has no response with the request's UID")
		}
		if err == nil && reply.Response.Allowed || !servers[0].stops() {
			return reply.Response, err
		}
	}
}

func (c *Caller) request(k *kinds.Kind, review registry.Review) (*admissionv1.AdmissionRequest, error) {
	subject := cmp.Or(review.Object, review.Old)
	requested := metav1.GroupVersionKind(subject.GetObjectKind().GroupVersionKind())
	request := &admissionv1.AdmissionRequest{
		UID:                types.UID(c.nextUID()),
		Kind:               requested,
		RequestKind:        &requested,
		Resource:           metav1.GroupVersionResource(k.GroupVersion().WithResource(k.Plural)),
		RequestResource:    new(metav1.GroupVersionResource(review.Kind.GroupVersion().WithResource(k.Plural))),
		SubResource:        review.Subresource,
		RequestSubResource: review.Subresource,
		Namespace:          review.Key.Namespace,
		Name:               subject.GetName(),
		Operation:          review.Operation,
		UserInfo:           review.User,
		DryRun:             &review.DryRun,
	}
	converts := k != review.Kind && review.Subresource != kinds.Scale
	if converts {
		request.Kind = metav1.GroupVersionKind(k.GroupVersionKind)
	}
	encode := func(obj kinds.Object) (raw runtime.RawExtension, err error) {
		if obj != nil && converts {
			obj, err = k.Convert(obj, k.GroupVersion())
		}
		if obj != nil && err == nil {
			raw.Raw, err = json.Marshal(obj)
		}
		return raw, err
	}
	var err, errOld error
	request.Object, err = encode(review.Object)
	request.OldObject, errOld = encode(review.Old)
	return request, cmp.Or(err, errOld)
}

func denial(name string, result *metav1.Status) error {
	status := *cmp.Or(result, &metav1.Status{})
	explanation := " without explanation"
	if text := cmp.Or(status.Message, string(status.Reason)); text != "" {
		explanation = ": " + text
	}
	status.Status, status.Code = metav1.StatusFailure, max(status.Code, http.StatusBadRequest)
	status.Message = fmt.Sprintf("admission webhook %q denied the request%s", name, explanation)
	return &apierrors.StatusError{ErrStatus: status}
}
