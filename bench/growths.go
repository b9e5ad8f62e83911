package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/report"
	"github.com/settle-k8s/settle/bench/internal/usage"
	databasev1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

func growths() []growth {
	flat, linear := report.AtMost(1.5, "flat (1.5×)"), report.AtMost(10, "at most 10×")
	return []growth{
		{"secrets", "A pass that lists %s Secrets, of which one has changed", 300, linear, oneChangedSecret},
		{"events", "Each Event of a pass that reads %s Secrets, with an Event for each", 100, flat, eventForEachSecret},
		{"conditions", "A pass that changes one of %s conditions", 500, linear, manyConditions},
		{"variables", "A pass that finds a Deployment with %s variables right", 500, linear, manyVariables},
		{"namespaces", "A pass that ensures and prunes, with %s namespaces cached", 50, flat, manyNamespaces},
		{"slow", "Each of %s changes to a ConfigMap that a slow pass has read", 200, flat, changesDuringAPass},
		{"large", "Each `Get` of a ConfigMap of 1 MB, with %s in use", 1, flat, largeConfigMaps},
		{"metadata", "Each change of status among %s Pods that a pass listed as metadata", 500, flat, statusUnderMetadata},
		{"live", "Each of %s live reads outside a field selector, with the next list", 200, flat, liveOutsideASelector},
		{"kinds", "Each of %s reads of kinds that are not installed", 200, flat, missingKinds},
		{"maps", "Each of %s objects whose `Map` fails once", 200, flat, failingMaps},
	}
}

func randomText(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

func (b *workbench) secret(i int) settle.Object {
	return &corev1.Secret{ObjectMeta: b.nth(i), StringData: map[string]string{"password": rand.Text()}}
}

func (b *workbench) emptyConfigMap(i int) settle.Object {
	return &corev1.ConfigMap{ObjectMeta: b.nth(i)}
}

func (b *workbench) configMap(i, size int) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: b.nth(i), Data: map[string]string{"value": randomText(size)}}
}

func oneChangedSecret(ctx context.Context, b *workbench) (time.Duration, error) {
	if err := b.fill(ctx, b.secret); err != nil {
		return 0, err
	}
	return b.run(ctx, func(ctx context.Context, p *settle.Pass, _ *databasev1.Database) error {
		_, err := settle.List[*corev1.Secret](ctx, p)
		return err
	}, func(ctx context.Context) (time.Duration, error) {
		return cpuOfEach(20, func(int) error {
			if err := b.user.Update(ctx, b.secret(0)); err != nil {
				return err
			}
			return b.awaitPass(ctx)
		})
	})
}

func eventForEachSecret(ctx context.Context, b *workbench) (time.Duration, error) {
	if err := b.fill(ctx, b.secret); err != nil {
		return 0, err
	}
	cpu, err := b.run(ctx, func(ctx context.Context, p *settle.Pass, _ *databasev1.Database) error {
		for i := range b.size {
			secret, err := settle.Get[*corev1.Secret](ctx, p, b.key(b.nth(i).Name))
			if err != nil {
				return err
			}
			p.Event(corev1.EventTypeNormal, "Checked", "the password in %s is strong enough", secret.Name)
		}
		return nil
	}, b.passes(10))
	return cpu / time.Duration(b.size), err
}

func manyConditions(ctx context.Context, b *workbench) (time.Duration, error) {
	b.controller.Conditions = func(db *databasev1.Database) *[]metav1.Condition { return &db.Status.Conditions }
	return b.run(ctx, func(_ context.Context, _ *settle.Pass, db *databasev1.Database) error {
		for i := len(db.Status.Conditions); i < b.size; i++ {
			db.Status.Conditions = append(db.Status.Conditions, metav1.Condition{Type: fmt.Sprint("Member", i), Status: metav1.ConditionTrue, Reason: "Up"})
		}
		db.Status.Conditions[0].Message = rand.Text()
		return nil
	}, b.passes(5))
}

// ensuring returns a function that ensures a Deployment and prunes. Each pass names another
// path in Exactly, which changes nothing but makes Ensure compare the child anew.
func (b *workbench) ensuring(variables int) func(context.Context, *settle.Pass, *databasev1.Database) error {
	b.controller.Owns = []settle.Object{&appsv1.Deployment{}}
	return func(ctx context.Context, p *settle.Pass, _ *databasev1.Database) error {
		d, app := &appsv1.Deployment{ObjectMeta: b.nth(0)}, map[string]string{"app": "growth"}
		main := corev1.Container{Name: "main", Image: "app"}
		for i := range variables {
			main.Env = append(main.Env, corev1.EnvVar{Name: fmt.Sprint("V", i), Value: "value"})
		}
		d.Spec.Selector, d.Spec.Template.Labels, d.Spec.Template.Spec.Containers = &metav1.LabelSelector{MatchLabels: app}, app, []corev1.Container{main}
		return errors.Join(p.Ensure(ctx, d, settle.Exactly("spec.template.metadata.annotations."+rand.Text())), p.Prune(ctx))
	}
}

func manyVariables(ctx context.Context, b *workbench) (time.Duration, error) {
	return b.run(ctx, b.ensuring(b.size), b.passes(20))
}

func manyNamespaces(ctx context.Context, b *workbench) (time.Duration, error) {
	for i := 1; i < b.size; i++ {
		b.options.Namespaces = append(b.options.Namespaces, fmt.Sprint("empty-", i))
	}
	return b.run(ctx, b.ensuring(1), func(ctx context.Context) (time.Duration, error) {
		if err := pollUntil(ctx, func() bool { return usage.Gauge(b.manager.Metrics(), "settle_watch_up") == 2 }); err != nil {
			return 0, err
		}
		return b.passes(20 * b.usualRounds())(ctx)
	})
}

// usualRounds is 50 unless -objects says otherwise.
func (b *workbench) usualRounds() int { return max(b.Objects/200, 1) }

func changesDuringAPass(ctx context.Context, b *workbench) (time.Duration, error) {
	const bytes = 20_000
	if err := b.user.Create(ctx, b.configMap(0, bytes)); err != nil {
		return 0, err
	}
	finish := make(chan struct{})
	return b.run(ctx, func(ctx context.Context, p *settle.Pass, _ *databasev1.Database) error {
		_, err := settle.Get[*corev1.ConfigMap](ctx, p, b.key(b.nth(0).Name))
		select {
		case b.passed <- err:
			<-finish
		case <-finish:
		}
		return err
	}, func(ctx context.Context) (time.Duration, error) {
		defer close(finish)
		return cpuOfEach(b.size, func(int) error { return b.user.Update(ctx, b.configMap(0, bytes)) })
	})
}

func largeConfigMaps(ctx context.Context, b *workbench) (time.Duration, error) {
	if err := b.fill(ctx, func(i int) settle.Object { return b.configMap(i, 1_040_000) }); err != nil {
		return 0, err
	}
	return b.run(ctx, nil, func(ctx context.Context) (time.Duration, error) {
		get := func(i int) error {
			_, err := settle.Get[*corev1.ConfigMap](ctx, b.manager.Client(), b.key(b.nth(i%b.size).Name))
			return err
		}
		if _, err := cpuOfEach(2*b.size, get); err != nil {
			return 0, err
		}
		return cpuOfEach(1000*b.usualRounds(), get)
	})
}

func statusUnderMetadata(ctx context.Context, b *workbench) (time.Duration, error) {
	pod := func(i int) settle.Object {
		return &corev1.Pod{ObjectMeta: b.nth(i), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app"}}}}
	}
	if err := b.user.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: "default"}}); err != nil {
		return 0, err
	}
	if err := b.fill(ctx, pod); err != nil {
		return 0, err
	}
	return b.run(ctx, func(ctx context.Context, p *settle.Pass, _ *databasev1.Database) error {
		_, err := settle.List[*metav1.PartialObjectMetadata](ctx, p, settle.OfKind(pods().gvk))
		return err
	}, func(ctx context.Context) (time.Duration, error) {
		return cpuOfEach(10*b.usualRounds(), func(i int) error {
			changed := pod(i % b.size)
			return b.user.Patch(ctx, changed, types.MergePatchType, fmt.Appendf(nil, `{"status":{"message":"%d"}}`, i), settle.Subresource(changed, "status"))
		})
	})
}

func liveOutsideASelector(ctx context.Context, b *workbench) (time.Duration, error) {
	b.options.Kinds = []settle.KindOptions{{Kind: &corev1.ConfigMap{}, Fields: fields.OneTermEqualSelector("metadata.name", "other")}}
	return b.run(ctx, nil, func(ctx context.Context) (time.Duration, error) {
		c := b.manager.Client()
		if _, err := settle.List[*corev1.ConfigMap](ctx, c); err != nil {
			return 0, err
		}
		if err := b.fill(ctx, b.emptyConfigMap); err != nil {
			return 0, err
		}
		return cpuOfEach(b.size, func(i int) error {
			_, err := settle.Get[*corev1.ConfigMap](ctx, c, b.key(b.nth(i).Name), settle.Live())
			if err == nil && i == b.size-1 {
				_, err = settle.List[*corev1.ConfigMap](ctx, c)
			}
			return err
		})
	})
}

func missingKinds(ctx context.Context, b *workbench) (time.Duration, error) {
	return b.run(ctx, nil, func(ctx context.Context) (time.Duration, error) {
		cpu, err := cpuOfEach(1, func(int) error {
			return inParallel(ctx, b.size, b.size, func(ctx context.Context, i int) error {
				kind := schema.GroupVersionKind{Group: "mistyped.example.com", Version: "v1", Kind: fmt.Sprint("Kind", i)}
				if _, err := settle.List[*unstructured.Unstructured](ctx, b.manager.Client(), settle.OfKind(kind)); !meta.IsNoMatchError(err) {
					return errors.Join(fmt.Errorf("%s was not found to be missing", kind.Kind), err)
				}
				return nil
			})
		})
		return cpu / time.Duration(b.size), err
	})
}

func failingMaps(ctx context.Context, b *workbench) (time.Duration, error) {
	if err := b.fill(ctx, b.emptyConfigMap); err != nil {
		return 0, err
	}
	var failed sync.Map
	var mapped atomic.Int64
	begin, done := make(chan struct{}), make(chan struct{})
	b.controller.Watches = []settle.Watcher{settle.Watch[*corev1.ConfigMap]{Map: func(_ context.Context, _ settle.Reader, cm *corev1.ConfigMap) ([]settle.Key, error) {
		<-begin
		if _, again := failed.LoadOrStore(cm.Name, nil); !again {
			return nil, errors.New("not yet")
		}
		if mapped.Add(1) == int64(b.size) {
			close(done)
		}
		return nil, nil
	}}}
	return b.run(ctx, nil, func(ctx context.Context) (time.Duration, error) {
		_, listErr := settle.List[*corev1.ConfigMap](ctx, b.manager.Client())
		cpu, err := cpuOfEach(1, func(int) error {
			close(begin)
			select {
			case <-done:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
		return cpu / time.Duration(b.size), errors.Join(listErr, err)
	})
}
