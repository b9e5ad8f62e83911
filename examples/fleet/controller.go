package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	builtin "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/fleet/api/v1"
)

// clusterLabel marks the Secrets that hold a kubeconfig.
const clusterLabel = "fleet.example.com/cluster"

func newManager(cfg *rest.Config, opts settle.Options) (*settle.Manager, error) {
	opts.Name, opts.Scheme = "fleet", runtime.NewScheme()
	if err := errors.Join(builtin.AddToScheme(opts.Scheme), v1.AddToScheme(opts.Scheme)); err != nil {
		return nil, err
	}
	mgr, err := settle.NewManager(cfg, opts)
	if err != nil {
		return nil, err
	}
	return mgr, settle.Register(mgr, settle.Controller[*v1.Placement]{
		Name:       "placement",
		OwnsAny:    true,
		Conditions: func(placement *v1.Placement) *[]metav1.Condition { return &placement.Status.Conditions },
		Reconcile:  reconcile,
	})
}

func reconcile(ctx context.Context, p *settle.Pass, placement *v1.Placement) error {
	clusters, err := selectedClusters(ctx, p, placement)
	if err != nil {
		return err
	}
	var errs []error
	placement.Status.Clusters = nil
	for _, cluster := range clusters { // one that fails does not hold up the rest
		err := place(ctx, p, placement, settle.KeyOf(cluster))
		placement.Status.Clusters = append(placement.Status.Clusters, v1.ClusterStatus{Name: cluster.Name, Reason: settle.ReasonOf(err)})
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return p.Prune(ctx) // also in the clusters that are no longer selected
}

// selectedClusters reads only metadata, so no kubeconfig is fetched before it is needed.
func selectedClusters(ctx context.Context, p *settle.Pass, placement *v1.Placement) ([]*metav1.PartialObjectMetadata, error) {
	wanted := placement.Spec.Clusters.DeepCopy()
	wanted.MatchExpressions = append(wanted.MatchExpressions, metav1.LabelSelectorRequirement{Key: clusterLabel, Operator: metav1.LabelSelectorOpExists})
	selector, err := metav1.LabelSelectorAsSelector(wanted)
	if err != nil {
		return nil, settle.Stalled("InvalidSelector", "spec.clusters: %w", err)
	}
	return settle.List[*metav1.PartialObjectMetadata](ctx, p,
		settle.OfKind(corev1.SchemeGroupVersion.WithKind("Secret")), settle.InNamespace(placement.Namespace), settle.Matching(selector))
}

// place keeps the manifests in one cluster. The Secret and the account are both in the
// Placement's namespace, so whoever writes a Placement can use only what that namespace was given.
func place(ctx context.Context, p *settle.Pass, placement *v1.Placement, kubeconfig settle.Key) error {
	account := settle.Key{Namespace: placement.Namespace, Name: placement.Spec.ServiceAccountName}
	there, err := p.In(ctx, settle.Target{Kubeconfig: kubeconfig, ServiceAccount: account})
	if err != nil {
		return err
	}
	var waiting []error
	for i, manifest := range placement.Spec.Manifests {
		child := &unstructured.Unstructured{}
		if child.UnmarshalJSON(manifest.Raw) != nil {
			return settle.Stalled("InvalidManifest", "spec.manifests[%d] is not an object with an apiVersion and a kind", i)
		}
		if err := there.Ensure(ctx, child); err != nil {
			return err
		}
		waiting = append(waiting, settle.ChildReady(child))
	}
	return errors.Join(append(waiting, there.Prune(ctx))...)
}
