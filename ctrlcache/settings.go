package ctrlcache

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

const defaultSyncPeriod = 10 * time.Hour

// settings are cache.Options, checked and with a client, a scheme and a mapper.
type settings struct {
	cache.Options
	byKind map[schema.GroupVersionKind]cache.ByObject
}

func newSettings(cfg *rest.Config, opts cache.Options) (_ *settings, err error) {
	if cfg == nil {
		return nil, errors.New("the rest.Config is nil: load one with ctrl.GetConfig")
	}
	if opts.NewInformer != nil {
		return nil, errors.New("the option NewInformer cannot be honoured, since this cache has no client-go informers: unset it, or use cache.New")
	}
	s := &settings{Options: opts, byKind: map[schema.GroupVersionKind]cache.ByObject{}}
	s.Scheme, s.DefaultNamespaces = cmp.Or(s.Scheme, scheme.Scheme), maps.Clone(s.DefaultNamespaces)
	if s.HTTPClient == nil {
		own := *cfg
		own.UserAgent = cmp.Or(own.UserAgent, rest.DefaultKubernetesUserAgent())
		if s.HTTPClient, err = rest.HTTPClientFor(&own); err != nil {
			return nil, fmt.Errorf("the connection settings are invalid: %w", err)
		}
	}
	if s.Mapper == nil {
		if s.Mapper, err = apiutil.NewDynamicRESTMapper(cfg, s.HTTPClient); err != nil {
			return nil, fmt.Errorf("making a RESTMapper: %w", err)
		}
	}
	for obj, byObject := range opts.ByObject {
		gvk, err := gvkOf(obj, s.Scheme)
		if err != nil {
			return nil, fmt.Errorf("the option ByObject, for %T: %w", obj, err)
		}
		namespaced, err := apiutil.IsGVKNamespaced(gvk, s.Mapper)
		if err != nil {
			return nil, fmt.Errorf("the option ByObject, for %s: %w", gvk.Kind, err)
		}
		if !namespaced && byObject.Namespaces != nil {
			return nil, fmt.Errorf("the option ByObject has Namespaces for %s, which is not namespaced: leave them nil", gvk.Kind)
		}
		byObject.Namespaces = maps.Clone(byObject.Namespaces)
		s.byKind[gvk] = byObject
	}
	return s, nil
}

// configsOf returns how a kind is watched, by namespace. Only a Transform is ever nil.
func (s *settings) configsOf(gvk schema.GroupVersionKind, namespaced bool) map[string]cache.Config {
	byObject := s.byKind[gvk]
	ofKind := cache.Config{
		LabelSelector: byObject.Label, FieldSelector: byObject.Field, Transform: byObject.Transform,
		UnsafeDisableDeepCopy: byObject.UnsafeDisableDeepCopy, EnableWatchBookmarks: byObject.EnableWatchBookmarks, SyncPeriod: byObject.SyncPeriod,
	}
	ofCache := cache.Config{
		LabelSelector: s.DefaultLabelSelector, FieldSelector: s.DefaultFieldSelector, Transform: s.DefaultTransform,
		UnsafeDisableDeepCopy: s.DefaultUnsafeDisableDeepCopy, EnableWatchBookmarks: s.DefaultEnableWatchBookmarks, SyncPeriod: s.SyncPeriod,
	}
	// A kind that inherits its namespaces inherits their configs as its own, so those then outrank ofKind.
	namespaces := byObject.Namespaces
	if namespaces == nil {
		namespaces = s.DefaultNamespaces
	}
	if !namespaced || len(namespaces) == 0 {
		return map[string]cache.Config{cache.AllNamespaces: merge(ofKind, ofCache)}
	}
	configs := map[string]cache.Config{}
	for namespace, own := range namespaces {
		config := merge(own, ofKind, s.DefaultNamespaces[namespace], ofCache)
		if namespace == cache.AllNamespaces {
			config.FieldSelector = excluding(slices.Sorted(maps.Keys(namespaces)), config.FieldSelector)
		}
		configs[namespace] = config
	}
	return configs
}

// merge takes each field from the first layer that sets it, or else its default.
func merge(layers ...cache.Config) cache.Config {
	merged := cache.Config{
		LabelSelector: labels.Everything(), FieldSelector: fields.Everything(),
		UnsafeDisableDeepCopy: new(false), EnableWatchBookmarks: new(true), SyncPeriod: new(defaultSyncPeriod),
	}
	for _, layer := range slices.Backward(layers) {
		if layer.LabelSelector != nil {
			merged.LabelSelector = layer.LabelSelector
		}
		if layer.FieldSelector != nil {
			merged.FieldSelector = layer.FieldSelector
		}
		if layer.Transform != nil {
			merged.Transform = layer.Transform
		}
		merged.UnsafeDisableDeepCopy = cmp.Or(layer.UnsafeDisableDeepCopy, merged.UnsafeDisableDeepCopy)
		merged.EnableWatchBookmarks = cmp.Or(layer.EnableWatchBookmarks, merged.EnableWatchBookmarks)
		merged.SyncPeriod = cmp.Or(layer.SyncPeriod, merged.SyncPeriod)
	}
	return merged
}

// excluding narrows a selector to the namespaces that have no watch of their own.
func excluding(namespaces []string, selector fields.Selector) fields.Selector {
	var terms []fields.Selector
	for _, namespace := range namespaces {
		if namespace != cache.AllNamespaces {
			terms = append(terms, fields.OneTermNotEqualSelector(namespaceField, namespace))
		}
	}
	if selector.String() != "" {
		terms = append(terms, selector)
	}
	return fields.AndSelectors(terms...)
}
