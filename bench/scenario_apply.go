package main

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/dataset"
	"github.com/settle-k8s/settle/bench/internal/report"
)

// applyScenario times the two ways to make a child: the apply that Ensure sends, and a plain create.
func applyScenario() scenario {
	return scenario{name: "apply", settleOnly: true, prepare: onRealServer, measure: measureApply}
}

func measureApply(ctx context.Context, t *trial) error {
	user, namespace, err := t.newUserWithNamespace(ctx)
	if err != nil {
		return err
	}
	writes := map[string]func(context.Context, settle.Object, ...settle.WriteOption) error{"create": user.Create, "apply": user.Apply}
	times := map[string][]float64{}
	for i := range max(t.databases()/10, 1) {
		for verb, write := range writes {
			pod := dataset.Pod(i * dataset.Replicas)
			child := &appsv1.StatefulSet{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(verb, "-", i)},
				Spec: appsv1.StatefulSetSpec{
					Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
					Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
				},
			}
			began := time.Now()
			if err := write(ctx, child); err != nil {
				return err
			}
			times[verb] = append(times[verb], time.Since(began).Seconds())
		}
	}
	for verb, samples := range times {
		t.record(verb, report.Median(samples))
	}
	return nil
}
