package simulator

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// describeServer answers the paths that name no group-version. Discovery is not aggregated: clients fall back.
func (x *exchange) describeServer(path []string) error {
	if x.req.Method != http.MethodGet {
		return kinds.Unsupported("this path")
	}
	switch strings.Join(path, "/") {
	case "healthz", "livez", "readyz":
		x.send(http.StatusOK, "text/plain", []byte("ok"))
		return nil
	case "version":
		data, err := json.Marshal(version.Info{Major: "1", Minor: "37", GitVersion: "v1.37.0+simulated"})
		x.send(http.StatusOK, runtime.ContentTypeJSON, data)
		return err
	case "api":
		return x.reply(http.StatusOK, &metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}})
	case "apis":
		return x.reply(http.StatusOK, &metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}, Groups: x.groups()})
	}
	if path[0] != "apis" {
		return kinds.Unsupported("this path")
	}
	for _, group := range x.groups() {
		if group.Name == path[1] {
			group.APIVersion, group.Kind = "v1", "APIGroup"
			return x.reply(http.StatusOK, &group)
		}
	}
	return x.notServed(schema.GroupVersion{Group: path[1], Version: "v1"}, "the API group "+path[1])
}

func (x *exchange) groups() []metav1.APIGroup {
	var groups []metav1.APIGroup
	for _, k := range x.registry.Kinds(func(k *kinds.Kind) bool { return k.Group != "" }) {
		if len(groups) == 0 || groups[len(groups)-1].Name != k.Group {
			groups = append(groups, metav1.APIGroup{Name: k.Group})
		}
		group := &groups[len(groups)-1]
		if v := (metav1.GroupVersionForDiscovery{GroupVersion: k.GroupVersion().String(), Version: k.Version}); !slices.Contains(group.Versions, v) {
			group.Versions = append(group.Versions, v)
			slices.SortFunc(group.Versions, func(a, b metav1.GroupVersionForDiscovery) int {
				return version.CompareKubeAwareVersionStrings(b.Version, a.Version)
			})
			group.PreferredVersion = group.Versions[0]
		}
	}
	return groups
}

func (x *exchange) describeResources(gv schema.GroupVersion) error {
	list := &metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: gv.String()}
	for _, k := range x.registry.Kinds(func(k *kinds.Kind) bool { return k.GroupVersion() == gv }) {
		verbs := []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
		if k.Resource().String() == "namespaces" {
			verbs = slices.DeleteFunc(verbs, func(verb string) bool { return verb == "deletecollection" })
		}
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name:         k.Plural,
			SingularName: k.Singular,
			Namespaced:   !k.Is(kinds.ClusterScoped),
			Kind:         k.Kind,
			Verbs:        verbs,
			ShortNames:   k.ShortNames,
			Categories:   k.Categories,
		})
		for _, name := range k.Subresources {
			list.APIResources = append(list.APIResources, describeSubresource(k, name))
		}
	}
	if len(list.APIResources) == 0 {
		return x.notServed(gv, "the API "+gv.String())
	}
	return x.reply(http.StatusOK, list)
}

func describeSubresource(k *kinds.Kind, name string) metav1.APIResource {
	r := metav1.APIResource{Name: k.Plural + "/" + name, Namespaced: !k.Is(kinds.ClusterScoped), Kind: k.Kind, Verbs: []string{"get", "patch", "update"}}
	switch name {
	case kinds.Scale:
		r.Group, r.Version, r.Kind = "autoscaling", "v1", "Scale"
	case kinds.Eviction:
		r.Group, r.Version, r.Kind, r.Verbs = "policy", "v1", "Eviction", []string{"create"}
	case kinds.Binding:
		r.Kind, r.Verbs = "Binding", []string{"create"}
	case kinds.Finalize:
		r.Verbs = []string{"update"}
	}
	return r
}
