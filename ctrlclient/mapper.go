package ctrlclient

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/restmapper"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/access"
)

// discoveryTimeout bounds each call of a mapper, whose interface has no context.
const discoveryTimeout = 30 * time.Second

// A mapper answers RESTMapping from what the cluster has discovered already. For
// the rarer questions it is like controller-runtime's: it asks for one group at
// a time, and asks again when it finds no match.
type mapper struct {
	access *access.Client

	mu     sync.Mutex
	groups map[string]*restmapper.APIGroupResources
}

func (m *mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	if m.access == nil {
		return nil, errNoReader
	}
	ctx, cancel := context.WithTimeout(context.Background(), discoveryTimeout)
	defer cancel()
	resource, err := m.resolve(ctx, kind, slices.DeleteFunc(slices.Clone(versions), func(v string) bool { return v == "" }))
	if err != nil {
		return nil, err
	}
	mapping := &meta.RESTMapping{Resource: resource.Kind.GroupVersion().WithResource(resource.Plural), GroupVersionKind: resource.Kind, Scope: meta.RESTScopeRoot}
	if resource.Namespaced {
		mapping.Scope = meta.RESTScopeNamespace
	}
	return mapping, nil
}

// resolve finds the first of versions that is served, or the preferred one if there are none.
func (m *mapper) resolve(ctx context.Context, kind schema.GroupKind, versions []string) (wire.Resource, error) {
	if len(versions) == 0 {
		return m.access.Cluster.Wire.ResolveAny(ctx, kind)
	}
	for _, version := range versions {
		if resource, err := m.access.Cluster.Wire.Resolve(ctx, kind.WithVersion(version)); !meta.IsNoMatchError(err) {
			return resource, err
		}
	}
	return wire.Resource{}, &meta.NoKindMatchError{GroupKind: kind, SearchedVersions: versions}
}

func (m *mapper) RESTMappings(kind schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	return ask(m, kind.Group, kind, func(known meta.RESTMapper, kind schema.GroupKind) ([]*meta.RESTMapping, error) {
		return known.RESTMappings(kind, versions...)
	})
}

func (m *mapper) KindFor(resource schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	return ask(m, resource.Group, resource, meta.RESTMapper.KindFor)
}

func (m *mapper) KindsFor(resource schema.GroupVersionResource) ([]schema.GroupVersionKind, error) {
	return ask(m, resource.Group, resource, meta.RESTMapper.KindsFor)
}

func (m *mapper) ResourceFor(resource schema.GroupVersionResource) (schema.GroupVersionResource, error) {
	return ask(m, resource.Group, resource, meta.RESTMapper.ResourceFor)
}

func (m *mapper) ResourcesFor(resource schema.GroupVersionResource) ([]schema.GroupVersionResource, error) {
	return ask(m, resource.Group, resource, meta.RESTMapper.ResourcesFor)
}

func (m *mapper) ResourceSingularizer(resource string) (string, error) {
	return ask(m, "", resource, meta.RESTMapper.ResourceSingularizer)
}

// ask puts a question about group to what is known, and to the server if that has no match.
func ask[Q, A any](m *mapper, group string, question Q, method func(meta.RESTMapper, Q) (A, error)) (answer A, err error) {
	if m.access == nil {
		return answer, errNoReader
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	known := func() meta.RESTMapper {
		var groups []*restmapper.APIGroupResources
		for _, name := range slices.Sorted(maps.Keys(m.groups)) {
			groups = append(groups, m.groups[name])
		}
		return restmapper.NewDiscoveryRESTMapper(groups)
	}
	if m.groups[group] != nil {
		if answer, err = method(known(), question); !meta.IsNoMatchError(err) {
			return answer, err
		}
	}
	if err := m.discoverLocked(group); err != nil {
		return answer, err
	}
	return method(known(), question)
}

func (m *mapper) discoverLocked(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), discoveryTimeout)
	defer cancel()
	lists, err := m.access.Cluster.Wire.Group(ctx, name)
	if err != nil {
		return err
	}
	group := &restmapper.APIGroupResources{Group: metav1.APIGroup{Name: name}, VersionedResources: map[string][]metav1.APIResource{}}
	for _, list := range lists {
		version := list.GroupVersion[strings.LastIndex(list.GroupVersion, "/")+1:]
		group.Group.Versions = append(group.Group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: list.GroupVersion, Version: version})
		group.Group.PreferredVersion, group.VersionedResources[version] = group.Group.Versions[0], list.APIResources
	}
	if m.groups == nil {
		m.groups = map[string]*restmapper.APIGroupResources{}
	}
	m.groups[name] = group
	return nil
}
