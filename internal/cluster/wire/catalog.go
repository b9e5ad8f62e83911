package wire

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/version"
)

// A Catalog is all that a server serves. It is shared, so it must not be changed.
type Catalog struct {
	Version string // such as v1.37.0
	Kinds   map[schema.GroupVersion][]string
}

type catalogCache struct {
	mu      sync.Mutex
	catalog Catalog
	asked   time.Time
}

// Catalog returns what the server served at most maxAge ago. An aggregated API
// that is down keeps the kinds that it last had.
func (c *Client) Catalog(ctx context.Context, maxAge time.Duration) (Catalog, error) {
	cache := &c.catalog
	cache.mu.Lock()
	last, asked := cache.catalog, cache.asked
	cache.mu.Unlock()
	began := time.Now()
	if began.Sub(asked) < maxAge {
		return last, nil
	}
	var info version.Info
	if err := c.getJSON(ctx, "/version", runtime.ContentTypeJSON, &info); err != nil {
		return Catalog{}, fmt.Errorf("asking for the server's version: %w", err)
	}
	catalog := Catalog{Version: info.GitVersion, Kinds: map[schema.GroupVersion][]string{}}
	for _, root := range []string{"/api", "/apis"} {
		if err := c.addGroups(ctx, root, catalog, last); err != nil {
			return Catalog{}, fmt.Errorf("discovering the server's APIs: %w", err)
		}
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if !began.Before(cache.asked) {
		cache.catalog, cache.asked = catalog, began
	}
	return catalog, nil
}

func (c *Client) addGroups(ctx context.Context, root string, catalog, last Catalog) error {
	const aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"
	var document struct {
		Items []discoveryv2.APIGroupDiscovery `json:"items"`
		// A server without aggregated discovery sends one of these.
		Versions []string          `json:"versions"`
		Groups   []metav1.APIGroup `json:"groups"`
	}
	if err := c.getJSON(ctx, root, aggregated, &document); err != nil {
		return err
	}
	for _, group := range document.Items {
		for _, v := range group.Versions {
			gv := schema.GroupVersion{Group: group.Name, Version: v.Version}
			if catalog.Kinds[gv] = kindsOf(v); v.Freshness == discoveryv2.DiscoveryFreshnessStale {
				catalog.Kinds[gv] = slices.Concat(catalog.Kinds[gv], last.Kinds[gv])
			}
			slices.Sort(catalog.Kinds[gv])
			catalog.Kinds[gv] = slices.Compact(catalog.Kinds[gv])
		}
	}
	for _, group := range document.Groups {
		for _, v := range group.Versions {
			document.Versions = append(document.Versions, v.GroupVersion)
		}
	}
	for _, text := range document.Versions {
		gv := schema.FromAPIVersionAndKind(text, "").GroupVersion()
		var list metav1.APIResourceList
		if err := c.getDiscovery(ctx, groupVersionPath(gv), &list); err != nil {
			if !apierrors.IsServiceUnavailable(err) {
				return err
			}
			catalog.Kinds[gv] = last.Kinds[gv]
			continue
		}
		var kinds []string
		for _, resource := range list.APIResources {
			kinds = append(kinds, resource.Kind)
		}
		slices.Sort(kinds)
		catalog.Kinds[gv] = slices.Compact(kinds)
	}
	return nil
}

func kindsOf(v discoveryv2.APIVersionDiscovery) (kinds []string) {
	add := func(kind *metav1.GroupVersionKind) {
		if kind != nil && kind.Kind != "" {
			kinds = append(kinds, kind.Kind)
		}
	}
	for _, resource := range v.Resources {
		add(resource.ResponseKind)
		for _, subresource := range resource.Subresources {
			add(subresource.ResponseKind)
		}
	}
	return kinds
}

func (c *Client) getJSON(ctx context.Context, path, accept string, into any) error {
	resp, err := c.send(ctx, call{method: http.MethodGet, path: path, accept: accept, stallLimit: stallLimit})
	if err != nil {
		return err
	}
	defer resp.close()
	body, err := resp.readAll()
	if err == nil {
		err = utiljson.Unmarshal(body, into)
	}
	if err != nil {
		return resp.unreadable(err)
	}
	return nil
}
