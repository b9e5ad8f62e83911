package settle_test

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/settle-k8s/settle"
)

// The Job runs once for each host. The Site stays Ready after the TTL has deleted it.
func ExampleOnce() {
	err := settle.Register(siteManager(), settle.Controller[*Site]{
		Name: "announce",
		Owns: []settle.Object{&batchv1.Job{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, site *Site) error {
			job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: site.Name + "-announce"}}
			job.Spec.TTLSecondsAfterFinished = new(int32(600))
			job.Spec.Template.Spec = corev1.PodSpec{
				RestartPolicy: corev1.RestartPolicyNever,
				Containers:    []corev1.Container{{Name: "announce", Image: "announce", Args: []string{site.Spec.Host}}},
			}
			if err := p.Ensure(ctx, job, settle.Once()); err != nil {
				return err
			}
			return settle.ChildReady(job)
		},
	})
	orExit(err)
}

// A key that somebody adds is removed. Without Exactly, it would stay.
func ExampleExactly() {
	mgr := siteManager(`{apiVersion: example.com/v1, kind: Site, metadata: {name: shop}, spec: {host: shop.example.com}}`)
	orExit(settle.Register(mgr, settle.Controller[*Site]{
		Name: "site",
		Owns: []settle.Object{&corev1.ConfigMap{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, site *Site) error {
			config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: site.Name}, Data: map[string]string{"host": site.Spec.Host}}
			return p.Ensure(ctx, config, settle.Exactly("data"))
		},
	}))
	defer runInBackground(mgr)()
	hasOneKey := func(child *corev1.ConfigMap) bool { return len(child.Data) == 1 }
	child := waitFor(mgr, "shop", hasOneKey)

	orExit(mgr.Client().Edit(context.Background(), child, func() error {
		child.Data["note"] = "mine"
		return nil
	}))
	fmt.Println(waitFor(mgr, "shop", hasOneKey).Data)
	// Output: map[host:shop.example.com]
}

// In a corev1.Service, this false would count as unset.
func ExampleIntent() {
	mgr := siteManager(`{apiVersion: example.com/v1, kind: Site, metadata: {name: shop}}`)
	orExit(settle.Register(mgr, settle.Controller[*Site]{
		Name: "site",
		Owns: []settle.Object{&corev1.Service{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, site *Site) error {
			spec := corev1ac.ServiceSpec().WithPorts(corev1ac.ServicePort().WithPort(80)).WithPublishNotReadyAddresses(false)
			return p.Ensure(ctx, settle.Intent(corev1ac.Service(site.Name, site.Namespace).WithSpec(spec)))
		},
	}))
	defer runInBackground(mgr)()
	isRight := func(child *corev1.Service) bool { return !child.Spec.PublishNotReadyAddresses }
	child := waitFor(mgr, "shop", isRight)

	orExit(mgr.Client().Edit(context.Background(), child, func() error {
		child.Spec.PublishNotReadyAddresses = true
		return nil
	}))
	fmt.Println(waitFor(mgr, "shop", isRight).Spec.PublishNotReadyAddresses)
	// Output: false
}

// A second controller keeps the condition Certified, and the first one's Ready waits for it.
func ExampleController_conditionType() {
	mgr := siteManager(`{apiVersion: example.com/v1, kind: Site, metadata: {name: shop}}`)
	conditions := func(s *Site) *[]metav1.Condition { return &s.Status.Conditions }
	orExit(settle.Register(mgr, settle.Controller[*Site]{
		Name:       "site",
		Conditions: conditions,
		Reconcile:  func(context.Context, *settle.Pass, *Site) error { return nil },
	}))
	orExit(settle.Register(mgr, settle.Controller[*Site]{
		Name:          "certificate",
		Conditions:    conditions,
		ConditionType: "Certified",
		Reconcile: func(ctx context.Context, p *settle.Pass, site *Site) error {
			_, err := settle.Get[*corev1.Secret](ctx, p, settle.KeyOf(site))
			return err
		},
	}))
	defer runInBackground(mgr)()
	site := waitFor(mgr, "shop", func(s *Site) bool { return meta.IsStatusConditionFalse(s.Status.Conditions, "Certified") })
	fmt.Println("Ready without the Secret:", meta.IsStatusConditionTrue(site.Status.Conditions, "Ready"))

	orExit(mgr.Client().Create(context.Background(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"}}))
	printWhen(mgr, "shop", "Ready")
	// Output:
	// Ready without the Secret: false
	// shop is Ready (Reconciled)
}
