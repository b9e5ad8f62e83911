package ctrlclient_test

import (
	"context"
	"log"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/ctrlclient"
)

// reconcile keeps a count of a Service's Pods in a ConfigMap.
func reconcile(ctx context.Context, p *settle.Pass, service *corev1.Service) error {
	c := ctrlclient.For(p)
	var pods corev1.PodList // a change to these runs the Service again
	if err := c.List(ctx, &pods, client.InNamespace(service.Namespace), client.MatchingLabels(service.Spec.Selector)); err != nil {
		return err
	}
	count := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, c, count, func() error {
		count.Data = map[string]string{"pods": strconv.Itoa(len(pods.Items))}
		return controllerutil.SetControllerReference(service, count, c.Scheme())
	})
	return err
}

func ExampleFor() {
	opts := settle.Options{Name: "counter"}
	cfg, err := opts.LoadConfig()
	if err != nil {
		log.Fatal(err)
	}
	mgr, err := settle.NewManager(cfg, opts)
	if err == nil {
		err = settle.Register(mgr, settle.Controller[*corev1.Service]{Name: "service", Reconcile: reconcile})
	}
	if err == nil {
		err = mgr.Run(settle.SignalContext())
	}
	if err != nil {
		log.Fatal(err)
	}
}
