package charts

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	values "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	release "helm.sh/helm/v4/pkg/release/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	builtin "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/cli/watches"
	"github.com/settle-k8s/settle/internal/helm/render"
)

// kubeVersion is what a chart is told when there is no cluster to ask. It goes with k8s.io/api in go.mod.
const kubeVersion = "v1.37.0"

// A survey gathers what renders of a chart need.
type survey struct {
	chart   *render.Chart
	apis    []string
	verbs   map[schema.GroupKind][]string
	plurals map[schema.GroupKind]string // from the chart's own CRDs
	granted []rbacv1.PolicyRule         // what the chart's roles grant, which only their holder may do
}

// Needs renders the chart with its defaults and with each sample, and again with each switch in the values turned on.
func (e *entry) Needs(ctx context.Context, samples []*unstructured.Unstructured) (watches.Needs, error) {
	c, err := render.Load(e.path)
	if err != nil {
		return watches.Needs{}, err
	}
	s := &survey{chart: c, apis: apisFor(c.Source), verbs: map[schema.GroupKind][]string{}, plurals: map[schema.GroupKind]string{}}
	s.need(schema.GroupKind{Kind: "Secret"}, manage()...) // for the records
	base := e.overrides
	failure := s.render(ctx, e.overrides, 1, 2)
	for _, sample := range samples {
		spec, _ := sample.Object["spec"].(map[string]any)
		base = overlay(spec, e.overrides)
		if failure = s.render(ctx, base, 1, 2); failure != nil {
			return watches.Needs{}, fmt.Errorf("the chart %s does not render with the spec of the sample %s: %w", c.Source.Name(), sample.GetName(), failure)
		}
	}
	if failure != nil {
		return watches.Needs{}, fmt.Errorf("the chart %s does not render with its defaults; add a sample with the values that it needs: %w", c.Source.Name(), failure)
	}
	defaults, err := values.CoalesceValues(c.Source, nil)
	for _, on := range switches(defaults) {
		_ = s.render(ctx, overlay(overlay(base, on), e.overrides), 1) // it may need further values, which a sample can give
	}
	return watches.Needs{Spec: specSchema(c.Source), Rules: s.rules(), Image: watches.ImageNeeds{Files: e.files(c)}}, cmp.Or(err, ctx.Err())
}

func manage() []string { return []string{"create", "delete", "get", "list", "patch", "watch"} }

// switches returns values that each turn on one false "enabled" or "create", and those above it.
func switches(defaults map[string]any) (all []map[string]any) {
	here := map[string]any{}
	for _, key := range []string{"create", "enabled"} {
		if defaults[key] == false {
			here[key] = true
		}
	}
	if len(here) > 0 {
		all = append(all, here)
	}
	for _, key := range slices.Sorted(maps.Keys(defaults)) {
		inner, _ := defaults[key].(map[string]any)
		for _, on := range switches(inner) {
			all = append(all, overlay(here, map[string]any{key: on}))
		}
	}
	return all
}

var (
	askedFor = regexp.MustCompile(`APIVersions\.Has\s+"([^"]+)"`)
	// prerelease matches built-in versions that a cluster does not serve by default.
	prerelease = regexp.MustCompile(`alpha|beta`)
)

// apisFor returns the built-in APIs, and the others that the chart asks about.
func apisFor(c *chart.Chart) (apis []string) {
	for _, file := range c.Templates {
		for _, match := range askedFor.FindAllSubmatch(file.Data, -1) {
			if group, _, _ := strings.Cut(string(match[1]), "/"); !builtin.Scheme.IsGroupRegistered(group) {
				apis = append(apis, string(match[1]))
			}
		}
	}
	for _, sub := range c.Dependencies() {
		apis = append(apis, apisFor(sub)...)
	}
	for kind := range builtin.Scheme.AllKnownTypes() {
		if c.IsRoot() && !prerelease.MatchString(kind.Version) {
			apis = append(apis, kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	return apis
}

func (s *survey) need(kind schema.GroupKind, verbs ...string) {
	s.verbs[kind] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.verbs[kind], verbs))))
}

func (s *survey) render(ctx context.Context, given map[string]any, revisions ...int) error {
	crds, err := s.chart.CRDs(given)
	if err != nil {
		return err
	}
	for _, crd := range crds {
		s.note(crd, "create", "get")
	}
	for _, revision := range revisions {
		out, err := s.chart.Render(ctx, render.Input{
			Name: "sample", Namespace: "default", Revision: revision, Install: revision == 1, Values: given, KubeVersion: kubeVersion, APIVersions: s.apis,
			Lookup: func(q render.Query) (map[string]any, error) {
				s.need(schema.FromAPIVersionAndKind(q.APIVersion, q.Kind).GroupKind(), "get", "list", "watch")
				if q.Name == "" {
					return map[string]any{"items": []any{}}, nil
				}
				return map[string]any{}, nil
			},
		})
		if err != nil {
			return err
		}
		for _, hook := range out.Hooks {
			if slices.ContainsFunc(hook.Events, func(event release.HookEvent) bool { return event != release.HookTest }) {
				out.Manifest += "\n---\n" + hook.Manifest
			}
		}
		objects, err := render.Objects(out.Manifest)
		if err != nil {
			return err
		}
		for _, obj := range objects {
			s.note(obj, manage()...)
		}
	}
	return nil
}

func (s *survey) note(obj *unstructured.Unstructured, verbs ...string) {
	kind := obj.GroupVersionKind().GroupKind()
	s.need(kind, verbs...)
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(obj.Object, path...)
		return value
	}
	onRoles := func(verb string, names ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{rbacv1.GroupName}, Resources: []string{"clusterroles"}, ResourceNames: names, Verbs: []string{verb}}
	}
	var role rbacv1.ClusterRole
	switch {
	case kind.Kind == "CustomResourceDefinition":
		s.plurals[schema.GroupKind{Group: text("spec", "group"), Kind: text("spec", "names", "kind")}] = text("spec", "names", "plural")
	case kind.Group != rbacv1.GroupName:
	case text("roleRef", "kind") == "ClusterRole" && isStockRole(text("roleRef", "name")):
		s.grant(onRoles("bind", text("roleRef", "name")))
	case text("roleRef", "name") == "extension-apiserver-authentication-reader":
		s.grant(rbacv1.PolicyRule{APIGroups: []string{rbacv1.GroupName}, Resources: []string{"roles"}, ResourceNames: []string{text("roleRef", "name")}, Verbs: []string{"bind"}})
	case runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &role) == nil:
		if role.AggregationRule != nil {
			s.grant(onRoles("escalate"))
		}
		for _, rule := range role.Rules {
			if slices.ContainsFunc(rule.ResourceNames, func(name string) bool { return strings.Contains(name, "sample") }) {
				rule.ResourceNames = nil // they differ for each release
			}
			s.grant(rule)
		}
	}
}

func isStockRole(name string) bool {
	return strings.HasPrefix(name, "system:") || slices.Contains([]string{"view", "edit", "admin", "cluster-admin"}, name)
}

func (s *survey) grant(rule rbacv1.PolicyRule) {
	if covered, _ := validation.Covers(s.granted, []rbacv1.PolicyRule{rule}); !covered {
		s.granted = append(s.granted, rule)
	}
}

func (s *survey) rules() (rules []rbacv1.PolicyRule) {
	for _, kind := range slices.SortedFunc(maps.Keys(s.verbs), func(a, b schema.GroupKind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind))
	}) {
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{kind.Group}, Resources: []string{s.plural(kind)}, Verbs: s.verbs[kind]})
	}
	for _, rule := range s.granted {
		if covered, _ := validation.Covers(rules, []rbacv1.PolicyRule{rule}); !covered {
			rules = append(rules, rule)
		}
	}
	return rules
}

func (s *survey) plural(kind schema.GroupKind) string {
	if builtin.Scheme.IsGroupRegistered(kind.Group) {
		resource, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
		return resource.Resource
	}
	return cmp.Or(s.plurals[kind], project.Plural(kind.Kind))
}
