package helm_test

import (
	"context"
	"log"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/helm"
)

func Example() {
	var mgr *settle.Manager // from settle.NewManager

	chart, err := helm.Load("charts/shop")
	if err != nil {
		log.Fatal(err)
	}
	release := func(site *unstructured.Unstructured) helm.Release {
		return helm.Release{Chart: chart, Name: site.GetName(), Values: site.Object["spec"]}
	}
	err = settle.Register(mgr, settle.Controller[*unstructured.Unstructured]{
		Name:       "site",
		Kind:       siteKind,
		OwnsAny:    true,
		Conditions: func(*unstructured.Unstructured) *[]metav1.Condition { return nil },
		Reconcile: func(ctx context.Context, p *settle.Pass, site *unstructured.Unstructured) error {
			if err := helm.Ensure(ctx, p, release(site)); err != nil {
				return err
			}
			return p.Prune(ctx)
		},
		Finalize: func(ctx context.Context, p *settle.Pass, site *unstructured.Unstructured) error {
			return helm.Uninstall(ctx, p, release(site))
		},
	})
	if err != nil {
		log.Fatal(err)
	}
}
