package simulator

import (
	"cmp"
	"fmt"
	"mime"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

func (x *exchange) target() registry.Write {
	agent, _, _ := strings.Cut(x.req.UserAgent(), "/")
	manager := cmp.Or(x.query.Get("fieldManager"), agent, "Go-http-client")
	return registry.Write{
		Kind:        x.kind,
		Key:         x.key,
		Subresource: x.subresource,
		Manager:     manager[:min(len(manager), validation.FieldManagerMaxLength)],
		DryRun:      x.query.Has("dryRun"),
		User:        x.user,
		Warn:        x.warn,
		Authorize:   x.authorizeObject,
	}
}

// write calls do as the only writer, and replies with what it returns.
func (x *exchange) write(do func() (result runtime.Object, created bool, err error)) error {
	if err := x.negotiate(false); err != nil {
		return err
	}
	var result runtime.Object
	var created bool
	var err error
	if abandoned := x.registry.Exclusively(x.req.Context(), func() { result, created, err = do() }); abandoned != nil || err != nil {
		return cmp.Or(abandoned, err)
	}
	if created {
		return x.reply(http.StatusCreated, result)
	}
	return x.reply(http.StatusOK, result)
}

func (x *exchange) contentType() string {
	mediaType, _, _ := mime.ParseMediaType(cmp.Or(x.req.Header.Get("Content-Type"), runtime.ContentTypeJSON))
	return mediaType
}

func (x *exchange) badContentType() error {
	return failure(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
		fmt.Sprintf("the body of the request was in an unknown format: %s does not accept %q here", x.kind.Resource(), x.contentType()))
}

func (x *exchange) encodedBody(mayBeProtobuf bool) (kinds.Body, error) {
	switch mediaType := x.contentType(); {
	case mediaType == runtime.ContentTypeJSON:
		return kinds.Body{Data: x.body}, nil
	case mediaType == runtime.ContentTypeProtobuf && mayBeProtobuf:
		return kinds.Body{Data: x.body, Protobuf: true}, nil
	case mediaType == runtime.ContentTypeYAML:
		data, err := yaml.YAMLToJSON(x.body)
		if err != nil {
			return kinds.Body{}, apierrors.NewBadRequest(err.Error())
		}
		return kinds.Body{Data: data}, nil
	}
	return kinds.Body{}, x.badContentType()
}

func (x *exchange) decodeInto(obj runtime.Object) error {
	body, err := x.encodedBody(true)
	if err != nil {
		return err
	}
	if _, err := body.Into(obj); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}

func (x *exchange) decodeObject() (kinds.Object, error) {
	k := x.registry.BodyKind(x.target())
	body, err := x.encodedBody(!k.Is(kinds.Custom))
	if err != nil {
		return nil, err
	}
	obj, strict, err := k.Decode(body)
	if err == nil {
		err = x.unknownFields(strict)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("%s in version %q cannot be handled as a %[1]s: %[3]v", k.Kind, k.Version, err))
	}
	return obj, nil
}

// unknownFields refuses them, warns of them or ignores them, as the client asked.
func (x *exchange) unknownFields(problems []error) error {
	switch directive := x.query.Get("fieldValidation"); {
	case len(problems) == 0 || directive == metav1.FieldValidationIgnore:
	case directive == metav1.FieldValidationStrict:
		return runtime.NewStrictDecodingError(problems)
	default:
		for _, problem := range problems {
			x.warn(problem.Error())
		}
	}
	return nil
}

func (x *exchange) create() error {
	var opts metav1.CreateOptions
	if err := cmp.Or(x.readQuery(&opts), invalidOptions("CreateOptions", validation.ValidateCreateOptions(&opts))); err != nil {
		return err
	}
	obj, err := x.decodeObject()
	if err != nil {
		return err
	}
	return x.write(func() (runtime.Object, bool, error) {
		result, err := x.registry.Create(x.target(), obj)
		return result, true, err
	})
}

func (x *exchange) replace() error {
	var opts metav1.UpdateOptions
	if err := cmp.Or(x.readQuery(&opts), invalidOptions("UpdateOptions", validation.ValidateUpdateOptions(&opts))); err != nil {
		return err
	}
	obj, err := x.decodeObject()
	if err != nil {
		return err
	}
	return x.write(func() (runtime.Object, bool, error) { return x.registry.Replace(x.target(), obj) })
}

func (x *exchange) patch() error {
	patch := registry.Patch{Type: types.PatchType(x.contentType()), Data: x.body, Strict: x.unknownFields}
	switch patch.Type {
	case types.JSONPatchType, types.MergePatchType, types.ApplyYAMLPatchType:
	case types.StrategicMergePatchType:
		if x.kind.Is(kinds.Custom) {
			return x.badContentType()
		}
	default:
		return x.badContentType()
	}
	var opts metav1.PatchOptions
	if err := cmp.Or(x.readQuery(&opts), invalidOptions("PatchOptions", validation.ValidatePatchOptions(&opts, patch.Type))); err != nil {
		return err
	}
	patch.Force = opts.Force != nil && *opts.Force
	return x.write(func() (runtime.Object, bool, error) { return x.registry.Patch(x.target(), patch) })
}

// deletion reads the options from the body if there is one, and otherwise from the query.
func (x *exchange) deletion() (w registry.Write, opts metav1.DeleteOptions, err error) {
	if len(x.body) > 0 {
		err = x.decodeInto(&opts)
	} else {
		err = x.readQuery(&opts)
	}
	w = x.target()
	w.DryRun = len(opts.DryRun) > 0
	return w, opts, cmp.Or(err, invalidOptions("DeleteOptions", validation.ValidateDeleteOptions(&opts)))
}

func (x *exchange) delete() error {
	w, opts, err := x.deletion()
	if err != nil {
		return err
	}
	return x.write(func() (runtime.Object, bool, error) {
		obj, status, err := x.registry.Delete(w, opts)
		if status != nil {
			return typedStatus(*status), false, nil
		}
		return obj, false, err
	})
}

func (x *exchange) deleteCollection() error {
	w, opts, err := x.deletion()
	if err != nil {
		return err
	}
	selecting, err := x.listOptions()
	if err != nil {
		return err
	}
	var page registry.Page
	if abandoned := x.registry.Exclusively(x.req.Context(), func() {
		page, err = x.list(selecting)
		for i := 0; i < len(page.Items) && err == nil; i++ {
			w.Key = registry.KeyOf(page.Items[i])
			_, _, err = x.registry.Delete(w, opts)
		}
	}); abandoned != nil || err != nil {
		return cmp.Or(abandoned, err)
	}
	return x.replyList(page)
}

// actOnPod binds or evicts it.
func (x *exchange) actOnPod() error {
	var binding corev1.Binding
	var eviction policyv1.Eviction
	var request kinds.Object = &binding
	act := func() error { return x.registry.Bind(x.target(), &binding) }
	if x.subresource == kinds.Eviction {
		request, act = &eviction, func() error { return x.registry.Evict(x.target(), &eviction) }
	}
	if err := x.decodeInto(request); err != nil {
		return err
	}
	if request.GetName() != x.key.Name {
		return apierrors.NewBadRequest("the name in the URL does not match the name in the " + x.subresource)
	}
	return x.write(func() (runtime.Object, bool, error) {
		if err := x.registry.Approve(x.target(), request); err != nil {
			return nil, false, err
		}
		return typedStatus(metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}), true, act()
	})
}
