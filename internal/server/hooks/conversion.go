package hooks

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/server/endpoint"
)

const (
	// ConversionPath is where every kind is converted.
	ConversionPath = "/convert"
	// maxConversionReview is large because one review carries a whole list.
	maxConversionReview = 256 << 20
)

// A Step converts one object, as JSON, to a neighbouring version.
type Step func(object []byte) ([]byte, error)

// A converter takes one kind from any version to any other, through its hub.
type converter struct {
	hub            schema.GroupVersionKind
	toHub, fromHub map[string]Step // by the spoke's version
}

// NewStep returns a Step that gives convert an empty To with the From's metadata. Both are pointer types.
func NewStep[From, To runtime.Object](fromKind, toKind schema.GroupVersionKind, convert func(From, To) error) Step {
	return func(object []byte) ([]byte, error) {
		from, to := reflect.New(reflect.TypeFor[From]().Elem()).Interface().(From), reflect.New(reflect.TypeFor[To]().Elem()).Interface().(To)
		var metadata struct {
			Metadata json.RawMessage `json:"metadata,omitempty"`
		}
		if err := errors.Join(wire.Object{Data: object}.Decode(fromKind, from), json.Unmarshal(object, &metadata)); err != nil {
			return nil, err
		}
		header, err := json.Marshal(metadata)
		if err == nil {
			err = wire.Object{Data: header}.Decode(toKind, to)
		}
		if err == nil {
			err = convert(from, to)
		}
		if err != nil {
			return nil, err
		}
		to.GetObjectKind().SetGroupVersionKind(toKind)
		return json.Marshal(to)
	}
}

// AddConversion serves the two steps between a kind's hub and one of its other versions.
func (s *Server) AddConversion(hub, spoke schema.GroupVersionKind, toHub, fromHub Step) error {
	c := s.conversions[hub.GroupKind()]
	switch {
	case hub.GroupKind() != spoke.GroupKind() || hub == spoke:
		return fmt.Errorf("%v and %v are not two versions of one kind", hub, spoke)
	case c == nil:
		c = &converter{hub: hub, toHub: map[string]Step{}, fromHub: map[string]Step{}}
	case c.hub != hub:
		return fmt.Errorf("the hub of %s is already %s; convert every other version to and from that one", hub.Kind, c.hub.Version)
	case c.toHub[spoke.Version] != nil:
		return fmt.Errorf("%s %s already has a conversion; remove one", spoke.Kind, spoke.Version)
	}
	if len(s.conversions) == 0 {
		envelope := metav1.TypeMeta{APIVersion: endpoint.CRDKind().GroupVersion().String(), Kind: "ConversionReview"}
		if err := s.handle(ConversionPath, reviewer(envelope, maxConversionReview, s.convertAll)); err != nil {
			return err
		}
	}
	c.toHub[spoke.Version], c.fromHub[spoke.Version] = toHub, fromHub
	s.conversions[hub.GroupKind()] = c
	return nil
}

// Converts reports whether reading kind may depend on this server.
func (s *Server) Converts(kind schema.GroupKind) bool { return s.conversions[kind] != nil }

// These mirror apiextensions' types, which would add that API to every operator's binary.
type (
	conversionRequest struct {
		UID     types.UID         `json:"uid"`
		Desired string            `json:"desiredAPIVersion"`
		Objects []json.RawMessage `json:"objects"`
	}
	conversionResponse struct {
		UID       types.UID         `json:"uid"`
		Converted []json.RawMessage `json:"convertedObjects"`
		Result    metav1.Status     `json:"result"`
	}
)

func (s *Server) convertAll(r *http.Request, req *conversionRequest) *conversionResponse {
	for i, object := range req.Objects {
		var header metav1.PartialObjectMetadata
		err := outcome.Recover(func() (err error) {
			if err := errors.Join(r.Context().Err(), json.Unmarshal(object, &header)); err != nil {
				return err
			}
			req.Objects[i], err = s.convert(object, header.GroupVersionKind(), req.Desired)
			return err
		})
		if err == nil {
			continue
		}
		message := fmt.Sprintf("converting %s %s from %s to %s: %v", header.Kind, path.Join(header.Namespace, header.Name), header.APIVersion, req.Desired, err)
		if panicked, ok := errors.AsType[*outcome.Panic](err); ok {
			s.metrics.conversionPanics.Inc()
			s.Log.Error("A conversion panicked", "error", message, "stack", string(panicked.Stack))
		} else if r.Context().Err() == nil {
			s.Log.Error("A conversion failed", "error", message)
		}
		return &conversionResponse{UID: req.UID, Result: metav1.Status{Status: metav1.StatusFailure, Message: message}}
	}
	return &conversionResponse{UID: req.UID, Converted: req.Objects, Result: metav1.Status{Status: metav1.StatusSuccess}}
}

func (s *Server) convert(object []byte, from schema.GroupVersionKind, desired string) (_ []byte, err error) {
	c, to := s.conversions[from.GroupKind()], schema.FromAPIVersionAndKind(desired, from.Kind)
	switch {
	case c == nil || to.Group != from.Group:
		return nil, errors.New("the kind has no conversion; add one with webhook.RegisterConversion")
	case to == from:
		return object, nil
	}
	for _, leg := range []struct {
		spoke string
		steps map[string]Step
	}{{from.Version, c.toHub}, {to.Version, c.fromHub}} {
		if leg.spoke == c.hub.Version {
			continue
		}
		if leg.steps[leg.spoke] == nil {
			return nil, fmt.Errorf("%s has no conversion; add one with webhook.RegisterConversion", leg.spoke)
		}
		if object, err = leg.steps[leg.spoke](object); err != nil {
			return nil, err
		}
	}
	return object, nil
}
