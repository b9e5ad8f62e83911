package settle_test

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/settle-k8s/settle"
)

func ExampleMatchingFields() {
	_ = settle.Task{Name: "census", Run: func(ctx context.Context, p *settle.Pass) error {
		running, err := settle.List[*corev1.Pod](ctx, p, settle.MatchingFields(fields.Set{"status.phase": "Running"}.AsSelector()))
		if err == nil {
			p.Logger().Info("Counted the running Pods", "count", len(running))
		}
		return err
	}}
}
