package wire

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/wait"
)

// discoveryCache holds what the server said of each group-version asked about.
// Asking for one at a time keeps a broken aggregated API from affecting others.
type discoveryCache struct {
	mu       sync.Mutex // guards every discovered too
	versions map[schema.GroupVersion]*discovered
	chosen   map[schema.GroupKind]string // the version that ResolveAny last found
}

type discovered struct {
	kinds    map[string]Resource
	err      error         // of the last request that was answered
	callers  int           // of Resolve, at present
	sent     int           // requests so far
	answered int           // the number of the last one that its sender did not abandon
	inFlight chan struct{} // closed when the current request ends; nil if there is none
}

// Resolve finds the resource that holds kind. It asks the server only about a
// kind that it does not know, and concurrent callers share requests. A kind
// that the server lacks is a [*meta.NoKindMatchError], never a NotFound.
func (c *Client) Resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	return c.resolve(ctx, kind, false)
}

// Rediscover is Resolve, but asks the server in any case. If that fails, what is known stands.
func (c *Client) Rediscover(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	return c.resolve(ctx, kind, true)
}

func (c *Client) resolve(ctx context.Context, kind schema.GroupVersionKind, afresh bool) (Resource, error) {
	cache := &c.discovery
	cache.mu.Lock()
	defer cache.mu.Unlock()
	d := cache.enter(kind.GroupVersion())
	defer cache.leave(kind.GroupVersion(), d)
	// A request already on its way may predate the kind, so only a later one proves it missing.
	for earlier := d.sent; ; {
		resource, known := d.kinds[kind.Kind]
		switch {
		case known && (!afresh || d.answered > earlier):
			return resource, nil
		case d.answered > earlier && d.err != nil:
			return Resource{}, fmt.Errorf("discovering %s: %w", kind.GroupVersion(), d.err)
		case d.answered > earlier:
			return Resource{}, NoSuchKind(kind)
		case ctx.Err() != nil:
			return Resource{}, fmt.Errorf("discovering %s at %s: %w", kind.GroupVersion(), c.base.Redacted(), ctx.Err())
		}
		c.refreshLocked(ctx, kind.GroupVersion(), d)
	}
}

// ResolveAny is Resolve for whichever version of kind the server serves, the
// preferred one first. It keeps to its answer until that version is forgotten.
func (c *Client) ResolveAny(ctx context.Context, kind schema.GroupKind) (Resource, error) {
	if resource, ok := c.discovery.lastChosen(kind); ok {
		return resource, nil
	}
	versions, err := c.groupVersions(ctx, kind.Group)
	if err != nil {
		return Resource{}, fmt.Errorf("discovering the versions of %s: %w", kind, err)
	}
	var failure error // a version that cannot be asked may be the one that has the kind
	for _, version := range versions {
		resource, err := c.Resolve(ctx, kind.WithVersion(version))
		if err == nil {
			c.discovery.choose(resource.Kind)
			return resource, nil
		}
		if failure == nil && !meta.IsNoMatchError(err) {
			failure = err
		}
	}
	if failure != nil {
		return Resource{}, failure
	}
	return Resource{}, &meta.NoKindMatchError{GroupKind: kind, SearchedVersions: versions}
}

func (cache *discoveryCache) lastChosen(kind schema.GroupKind) (Resource, bool) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	d := cache.versions[schema.GroupVersion{Group: kind.Group, Version: cache.chosen[kind]}]
	if d == nil {
		return Resource{}, false
	}
	resource, ok := d.kinds[kind.Kind]
	return resource, ok
}

func (cache *discoveryCache) choose(kind schema.GroupVersionKind) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.chosen == nil {
		cache.chosen = map[schema.GroupKind]string{}
	}
	cache.chosen[kind.GroupKind()] = kind.Version
}

// groupVersions returns the served versions of group, the preferred one first.
func (c *Client) groupVersions(ctx context.Context, group string) ([]string, error) {
	if group == "" {
		return []string{"v1"}, nil
	}
	p := urlPath{text: "/apis"}
	p.add("API group", group)
	var served metav1.APIGroup
	if err := c.getDiscovery(ctx, p, &served); err != nil {
		return nil, err
	}
	var versions []string
	for _, v := range served.Versions {
		if v.Version == served.PreferredVersion.Version {
			versions = slices.Insert(versions, 0, v.Version)
		} else {
			versions = append(versions, v.Version)
		}
	}
	return versions, nil
}

// Group asks the server for the resources of each version of group, the preferred one first.
func (c *Client) Group(ctx context.Context, group string) ([]metav1.APIResourceList, error) {
	versions, err := c.groupVersions(ctx, group)
	lists := make([]metav1.APIResourceList, len(versions))
	for i := 0; i < len(versions) && err == nil; i++ {
		gv := schema.GroupVersion{Group: group, Version: versions[i]}
		err = c.getDiscovery(ctx, groupVersionPath(gv), &lists[i])
		lists[i].GroupVersion = gv.String()
	}
	if err != nil {
		return nil, fmt.Errorf("discovering the API group %q: %w", group, err)
	}
	return lists, nil
}

// Forget makes the next Resolve of kind ask the server.
func (c *Client) Forget(kind schema.GroupVersionKind) {
	c.discovery.mu.Lock()
	defer c.discovery.mu.Unlock()
	if d := c.discovery.versions[kind.GroupVersion()]; d != nil {
		delete(d.kinds, kind.Kind)
	}
}

// NoSuchKind returns the error with which Resolve reports a missing kind.
func NoSuchKind(kind schema.GroupVersionKind) error {
	return &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
}

func (cache *discoveryCache) enter(gv schema.GroupVersion) *discovered {
	if cache.versions == nil {
		cache.versions = map[schema.GroupVersion]*discovered{}
	}
	if cache.versions[gv] == nil {
		cache.versions[gv] = &discovered{}
	}
	cache.versions[gv].callers++
	return cache.versions[gv]
}

// leave keeps nothing of a group-version that is not served, since users' objects can name any number.
func (cache *discoveryCache) leave(gv schema.GroupVersion, d *discovered) {
	if d.callers--; d.callers == 0 && len(d.kinds) == 0 {
		delete(cache.versions, gv)
	}
}

// refreshLocked sends a request, or waits for the one in flight. It releases
// the cache's lock meanwhile.
func (c *Client) refreshLocked(ctx context.Context, gv schema.GroupVersion, d *discovered) {
	if inFlight := d.inFlight; inFlight != nil {
		c.discovery.unlocked(func() {
			defer wait.ForReply(ctx)()
			select {
			case <-inFlight:
			case <-ctx.Done():
			}
		})
		return
	}
	d.sent++
	d.inFlight = make(chan struct{})
	defer func() {
		close(d.inFlight)
		d.inFlight = nil
	}()
	var kinds map[string]Resource
	var err error
	c.discovery.unlocked(func() { kinds, err = c.discover(ctx, gv) })
	switch {
	case err == nil:
		d.answered, d.err, d.kinds = d.sent, nil, kinds
	case ctx.Err() == nil: // one caller's cancellation must not fail the others
		d.answered, d.err = d.sent, err
	}
}

func (cache *discoveryCache) unlocked(f func()) {
	cache.mu.Unlock()
	defer cache.mu.Lock()
	f()
}

// discover returns the resources of gv by kind: none if gv is not served.
func (c *Client) discover(ctx context.Context, gv schema.GroupVersion) (map[string]Resource, error) {
	var list metav1.APIResourceList
	if err := c.getDiscovery(ctx, groupVersionPath(gv), &list); err != nil {
		return nil, err
	}
	kinds := map[string]Resource{}
	names := map[string]bool{}
	for _, r := range list.APIResources {
		names[r.Name] = true
	}
	// OpenShift lists processedtemplates, which stores nothing, before templates.
	slices.SortStableFunc(list.APIResources, func(a, b metav1.APIResource) int { return storageRank(b) - storageRank(a) })
	for _, r := range list.APIResources {
		if _, taken := kinds[r.Kind]; !taken && !strings.Contains(r.Name, "/") {
			kinds[r.Kind] = Resource{
				Kind: gv.WithKind(r.Kind), Plural: r.Name, Namespaced: r.Namespaced,
				HasStatus: names[r.Name+"/status"], HasScale: names[r.Name+"/scale"],
				NoList: lacksVerb(r, "list"), NoWatch: lacksVerb(r, "watch"),
			}
		}
	}
	return kinds, nil
}

func lacksVerb(r metav1.APIResource, verb string) bool {
	return len(r.Verbs) > 0 && !slices.Contains(r.Verbs, verb) && !slices.Contains(r.Verbs, "*")
}

// storageRank is highest for the resource of a kind that is most like a store of its objects.
func storageRank(r metav1.APIResource) (rank int) {
	for _, verb := range []string{"list", "watch", "get"} {
		if rank *= 2; !lacksVerb(r, verb) {
			rank++
		}
	}
	return rank
}

// getDiscovery reads a discovery document. One that the server lacks leaves into empty.
func (c *Client) getDiscovery(ctx context.Context, p urlPath, into runtime.Object) error {
	if p.err != nil {
		return p.err
	}
	if err := c.getJSON(ctx, p.text, runtime.ContentTypeJSON, into); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
