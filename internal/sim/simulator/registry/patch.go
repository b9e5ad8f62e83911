package registry

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// A Patch is the body of a PATCH, with its options.
type Patch struct {
	Type  types.PatchType
	Data  []byte
	Force bool
	// Strict is told of unknown fields in the result, and may refuse them.
	Strict func([]error) error
}

// Patch changes an object. An apply creates it if it is missing.
func (r *Registry) Patch(w Write, p Patch) (result kinds.Object, created bool, err error) {
	k, isApply := r.BodyKind(w), p.Type == types.ApplyYAMLPatchType
	if isApply && w.Subresource == kinds.Scale && w.Kind.Is(kinds.Custom) {
		return nil, false, kinds.Unsupported("applying the scale of a custom resource, which Kubernetes 1.37 answers with a 500")
	}
	return r.update(w, isApply, func(live kinds.Object) (obj kinds.Object, err error) {
		if isApply {
			obj, err = p.apply(w, k, live)
		} else if obj, err = p.patch(k, live); err == nil {
			obj = w.track(k, live, obj)
		}
		if err != nil {
			return nil, err
		}
		if live.GetUID() == "" && obj.GetUID() != "" {
			return nil, apierrors.NewConflict(w.Kind.Resource(), w.Key.Name, fmt.Errorf("uid mismatch: the provided object specified uid %s, and no existing object was found", obj.GetUID()))
		}
		dropRepeatedOwners(obj)
		return obj, w.place(obj)
	})
}

func (p Patch) apply(w Write, k *kinds.Kind, live kinds.Object) (kinds.Object, error) {
	intent := &unstructured.Unstructured{Object: map[string]any{}}
	var err error
	// A real server reads it as YAML, which is far slower, and differs only beyond ASCII.
	if json.Valid(p.Data) && !slices.ContainsFunc(p.Data, func(b byte) bool { return b > '~' }) {
		err = utiljson.Unmarshal(p.Data, &intent.Object)
	} else {
		err = yaml.Unmarshal(p.Data, &intent.Object)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest("error decoding patch: " + err.Error())
	}
	// The result may share memory with the live object, and is defaulted in place.
	obj, err := k.FieldManager(w.Subresource).Apply(kinds.Copy(live), intent, w.Manager, p.Force)
	if err != nil {
		return nil, err
	}
	return obj.(kinds.Object), nil
}

func (p Patch) patch(k *kinds.Kind, live kinds.Object) (kinds.Object, error) {
	data, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	switch p.Type {
	case types.JSONPatchType:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(p.Data); err != nil {
			break
		}
		if data, err = operations.Apply(data); err != nil {
			return nil, apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", err.Error(), 0, false)
		}
	case types.MergePatchType:
		if err = json.Unmarshal(p.Data, &map[string]json.RawMessage{}); err == nil {
			data, err = jsonpatch.MergePatch(data, p.Data)
		}
	default:
		data, err = strategicpatch.StrategicMergePatch(data, p.Data, k.New())
	}
	if err != nil {
		return nil, apierrors.NewBadRequest("error decoding patch: " + err.Error())
	}
	obj, strict, err := k.Decode(kinds.Body{Data: data})
	if err == nil {
		err = p.Strict(strict)
	}
	if err != nil {
		return nil, apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), field.OmitValueType{}, err.Error())})
	}
	return obj, nil
}
