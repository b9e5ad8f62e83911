package webhooks

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

// A hook is a webhook of either phase. A mutating one has all the fields of a validating one.
type hook = registrationv1.MutatingWebhook

// A phase of admission begins the conventional paths of its webhooks.
type phase string

const (
	mutating   phase = "mutate"
	validating phase = "validate"
)

// hooks returns the configured webhooks in the order of their calls. If the cluster has no
// configuration at all, it returns the one that is served at a conventional path for the kind.
func (c *Caller) hooks(p phase, k *kinds.Kind) (all []hook) {
	if k.Group == registrationv1.GroupName { // so that a broken webhook can be removed
		return nil
	}
	r := c.Registry
	mutators := registry.ListOf[*registrationv1.MutatingWebhookConfiguration](r, r.Builtin(registrationv1.GroupName, "mutatingwebhookconfigurations"))
	validators := registry.ListOf[*registrationv1.ValidatingWebhookConfiguration](r, r.Builtin(registrationv1.GroupName, "validatingwebhookconfigurations"))
	switch {
	case len(mutators)+len(validators) == 0:
		return c.conventional(p, k)
	case p == mutating:
		for _, configuration := range mutators {
			all = append(all, configuration.Webhooks...)
		}
	default:
		for _, configuration := range validators {
			for _, w := range configuration.Webhooks {
				all = append(all, hook{
					Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy, MatchPolicy: w.MatchPolicy,
					NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, TimeoutSeconds: w.TimeoutSeconds, MatchConditions: w.MatchConditions,
				})
			}
		}
	}
	return all
}

// conventional finds a webhook by Kubebuilder's path, such as /mutate-shop-example-com-v1-widget.
func (c *Caller) conventional(p phase, k *kinds.Kind) []hook {
	operations := []registrationv1.OperationType{registrationv1.Create, registrationv1.Update}
	if p == validating {
		operations = append(operations, registrationv1.Delete)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, gv := range k.Versions() {
		path := "/" + strings.Join([]string{string(p), strings.ReplaceAll(k.Group, ".", "-"), gv.Version, strings.ToLower(k.Kind)}, "-")
		if c.known[path] {
			rule := registrationv1.Rule{APIGroups: []string{k.Group}, APIVersions: []string{gv.Version}, Resources: []string{k.Plural}}
			return []hook{{
				Name:         path[1:],
				ClientConfig: registrationv1.WebhookClientConfig{URL: &path},
				Rules:        []registrationv1.RuleWithOperations{{Operations: operations, Rule: rule}},
			}}
		}
	}
	return nil
}

// match returns the version of the kind in which h wants to see a review, or nil if it does not.
func (c *Caller) match(h hook, review registry.Review) *kinds.Kind {
	wants := func(k *kinds.Kind) bool {
		return slices.ContainsFunc(h.Rules, func(rule registrationv1.RuleWithOperations) bool { return covers(rule, k, review) })
	}
	k := review.Kind
	if !wants(k) {
		if len(k.Versions()) == 1 || h.MatchPolicy != nil && *h.MatchPolicy == registrationv1.Exact {
			return nil
		}
		k = c.Registry.Find(func(other *kinds.Kind) bool { return other.Storage == k.Storage && wants(other) })
	}
	if k == nil || !selects(h.ObjectSelector, review.Object, review.Old) || !c.selectsNamespace(h.NamespaceSelector, review) {
		return nil
	}
	return k
}

func covers(rule registrationv1.RuleWithOperations, k *kinds.Kind, review registry.Review) bool {
	is := func(pattern, value string) bool { return pattern == "*" || pattern == value }
	otherScope := registrationv1.ClusterScope
	if k.Is(kinds.ClusterScoped) {
		otherScope = registrationv1.NamespacedScope
	}
	return (rule.Scope == nil || *rule.Scope != otherScope) &&
		slices.ContainsFunc(rule.Operations, func(o registrationv1.OperationType) bool { return is(string(o), string(review.Operation)) }) &&
		slices.ContainsFunc(rule.APIGroups, func(group string) bool { return is(group, k.Group) }) &&
		slices.ContainsFunc(rule.APIVersions, func(version string) bool { return is(version, k.Version) }) &&
		slices.ContainsFunc(rule.Resources, func(name string) bool {
			resource, subresource, _ := strings.Cut(name, "/")
			return is(resource, k.Plural) && is(subresource, review.Subresource)
		})
}

// selects reports whether any of the objects that are not nil has the labels.
func selects(by *metav1.LabelSelector, objects ...kinds.Object) bool {
	selector, err := metav1.LabelSelectorAsSelector(by)
	return by == nil || err == nil && slices.ContainsFunc(objects, func(obj kinds.Object) bool {
		return obj != nil && selector.Matches(labels.Set(obj.GetLabels()))
	})
}

func (c *Caller) selectsNamespace(by *metav1.LabelSelector, review registry.Review) bool {
	namespaces := c.Registry.Builtin(corev1.GroupName, "namespaces")
	switch {
	case review.Kind == namespaces && review.Operation == admissionv1.Delete:
		return selects(by, review.Old)
	case review.Kind == namespaces:
		return selects(by, review.Object)
	}
	return review.Kind.Is(kinds.ClusterScoped) || selects(by, c.Registry.Stored(namespaces, types.NamespacedName{Name: review.Key.Namespace}))
}
