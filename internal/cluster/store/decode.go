package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// Decode returns the entry as a fresh object of like's Go type, which the caller owns, with apiVersion and
// kind set. like may be a nil pointer to any type for this kind, unstructured and PartialObjectMetadata
// included. Errors are *ObjectError.
func (s *Store) Decode(e *Entry, like runtime.Object) (runtime.Object, error) {
	goType := reflect.TypeOf(like)
	hot, want := s.config.Hot.get(e, goType, true)
	if hot != nil {
		return hot.DeepCopyObject(), nil
	}
	object, err := s.decode(e, goType)
	if err == nil && want != (interest{}) {
		s.config.Hot.admit(e, object, want)
	}
	return object, err
}

// DecodeCold is Decode for scans: it never adds to the hot set.
func (s *Store) DecodeCold(e *Entry, like runtime.Object) (runtime.Object, error) {
	goType := reflect.TypeOf(like)
	if hot, _ := s.config.Hot.get(e, goType, false); hot != nil {
		return hot.DeepCopyObject(), nil
	}
	return s.decode(e, goType)
}

func (s *Store) decode(e *Entry, goType reflect.Type) (runtime.Object, error) {
	if goType == nil || goType.Kind() != reflect.Pointer {
		return nil, s.objectError(e, fmt.Errorf("cannot decode into %v; use a pointer to the kind's Go type", goType))
	}
	into, _ := reflect.New(goType.Elem()).Interface().(runtime.Object)
	work := s.borrow()
	defer s.scratch.Put(work)
	raw, err := e.expand(&work.workspace)
	if err == nil {
		err = s.convert(raw, into)
	}
	if err != nil {
		return nil, s.named(e, err)
	}
	return into, nil
}

// convert decodes raw. Protobuf has no field names, so it reaches other types through the scheme's.
func (s *Store) convert(raw wire.Object, into runtime.Object) error {
	_, partial := into.(*metav1.PartialObjectMetadata)
	if raw.Encoding == wire.JSON || partial || s.config.New == nil {
		return raw.Decode(s.config.Kind, into)
	}
	native := s.config.New()
	if reflect.TypeOf(native) == reflect.TypeOf(into) {
		return raw.Decode(s.config.Kind, into)
	}
	if err := raw.Decode(s.config.Kind, native); err != nil {
		return err
	}
	data, err := json.Marshal(native)
	if err != nil {
		return fmt.Errorf("%T cannot be written as JSON", native) // the cause may quote a value
	}
	return wire.Object{Encoding: wire.JSON, Data: data}.Decode(s.config.Kind, into)
}

// named returns err as an error that names the object once.
func (s *Store) named(e *Entry, err error) *ObjectError {
	if already, ok := errors.AsType[*ObjectError](err); ok {
		return already
	}
	return s.objectError(e, err)
}
