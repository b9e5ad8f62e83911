package wire

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// likeAPIMachinery gives the fast decoder the semantics of apimachinery's: those of encoding/json,
// but case-sensitive, and with whole numbers as int64.
var likeAPIMachinery = json.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	json.MatchCaseInsensitiveNames(false),
	jsonv1.ReportErrorsWithLegacySemantics(false), // it would cost a second pass
	json.WithUnmarshalers(json.JoinUnmarshalers(
		json.UnmarshalFromFunc(decodeUntyped),
		json.UnmarshalFromFunc(decodeTime),
	)),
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

// unmarshalJSON leaves the last word to apimachinery, which accepts Go types that the fast decoder does not.
func unmarshalJSON(data []byte, into any) error {
	fastErr := json.Unmarshal(data, into, likeAPIMachinery)
	if fastErr == nil {
		return nil
	}
	if target := reflect.ValueOf(into); target.Kind() == reflect.Pointer && !target.IsNil() {
		target.Elem().SetZero()
	}
	if utiljson.Unmarshal(data, into) == nil {
		return nil
	}
	return withoutValues(fastErr)
}

// withoutValues says where decoding failed. The decoders' own messages quote values, which may be secret.
func withoutValues(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("malformed or too deeply nested JSON at byte %d", syntax.ByteOffset)
	}
	if misfit, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("the value at %q does not fit the Go type %v; correct the object or the type", misfit.JSONPointer, misfit.GoType)
	}
	return errMetaJSON
}

// decodeTime spares each timestamp a decoder of its own, which is what Time.UnmarshalJSON starts.
func decodeTime(decoder *jsontext.Decoder, into *metav1.Time) error {
	if decoder.PeekKind() != '"' {
		return errors.ErrUnsupported
	}
	token, err := decoder.ReadToken()
	if err != nil {
		return err
	}
	parsed, err := time.Parse(time.RFC3339, token.String())
	into.Time = parsed.Local()
	return err
}

func decodeUntyped(decoder *jsontext.Decoder, into *any) (err error) {
	*into, err = readUntyped(decoder)
	return err
}

func readUntyped(decoder *jsontext.Decoder) (any, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return readUntypedObject(decoder)
	case '[':
		return readUntypedArray(decoder)
	case '"':
		return token.String(), nil
	case 't', 'f':
		return token.Bool(), nil
	case '0':
		number := token.String()
		if whole, err := strconv.ParseInt(number, 10, 64); err == nil {
			return whole, nil
		}
		return strconv.ParseFloat(number, 64)
	default:
		return nil, nil
	}
}

func readUntypedObject(decoder *jsontext.Decoder) (map[string]any, error) {
	object := map[string]any{}
	for {
		token, err := decoder.ReadToken()
		if err != nil || token.Kind() == '}' {
			return object, err
		}
		name := token.String()
		if object[name], err = readUntyped(decoder); err != nil {
			return nil, err
		}
	}
}

func readUntypedArray(decoder *jsontext.Decoder) ([]any, error) {
	array := []any{}
	for decoder.PeekKind() != ']' {
		element, err := readUntyped(decoder)
		if err != nil {
			return nil, err
		}
		array = append(array, element)
	}
	_, err := decoder.ReadToken()
	return array, err
}
