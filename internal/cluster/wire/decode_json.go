package wire

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/settle-k8s/settle/internal/cluster/wire/fastjson"
)

func decodeJSON(data []byte, into runtime.Object) error {
	loose, ok := into.(runtime.Unstructured)
	if !ok {
		return unmarshalJSON(data, into)
	}
	var content any
	if err := unmarshalJSON(data, &content); err != nil {
		return err
	}
	object, ok := content.(map[string]any)
	if !ok {
		return errors.New("the JSON is not an object")
	}
	loose.SetUnstructuredContent(object)
	return nil
}

// unmarshalJSON leaves to apimachinery whatever the fast decoder declines.
func unmarshalJSON(data []byte, into any) error {
	if fastjson.Decode(data, into) {
		return nil
	}
	reset(into)
	if utiljson.Unmarshal(bytes.Clone(data), into) == nil { // an UnmarshalJSON may keep its argument
		return nil
	}
	reset(into)
	return locateFailure(data, into)
}

func reset(pointer any) {
	if target := reflect.ValueOf(pointer); target.Kind() == reflect.Pointer && !target.IsNil() {
		target.Elem().SetZero()
	}
}

// locateFailure says where decoding fails, by trying a decoder that keeps track of that. The
// decoders' own messages quote values, which may be secret.
func locateFailure(data []byte, into any) error {
	err := json.Unmarshal(data, into, jsonv1.DefaultOptionsV1(), json.MatchCaseInsensitiveNames(false), jsonv1.ReportErrorsWithLegacySemantics(false))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("malformed or too deeply nested JSON at byte %d", syntax.ByteOffset)
	}
	if misfit, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("the value at %q does not fit the Go type %v; correct the object or the type", misfit.JSONPointer, misfit.GoType)
	}
	return errMalformedJSON
}
