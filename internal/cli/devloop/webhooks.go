package devloop

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/server/endpoint"
	"github.com/settle-k8s/settle/internal/server/hooks"
)

const (
	// webhookPatience is for an operator whose flags or code keep it from ever serving them.
	webhookPatience = 20 * time.Second
	webhookPoll     = 100 * time.Millisecond
)

// HasWebhooks reports whether any of objects calls the project's operator.
func HasWebhooks(p *project.Project, objects []manifest.Object) bool {
	return slices.ContainsFunc(objects, func(o manifest.Object) bool { return len(endpointsOf(p, o.Unstructured)) > 0 })
}

func endpointsOf(p *project.Project, obj *unstructured.Unstructured) []endpoint.Endpoint {
	return slices.DeleteFunc(endpoint.In(obj), func(e endpoint.Endpoint) bool { return e.Service.Name != hooks.ServiceName(p.Name) })
}

// awaitWebhooks returns once the operator has put its port in each of its webhooks, or has ended.
// Until then, whoever writes one of their kinds gets a connection error.
func (l *Loop) awaitWebhooks(ctx context.Context, p *project.Project) error {
	client, err := dynamic.NewForConfig(l.Cluster.Config())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, webhookPatience)
	defer cancel()
	for _, o := range l.Installed {
		if len(endpointsOf(p, o.Unstructured)) == 0 {
			continue
		}
		resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
		err := wait.PollUntilContextCancel(ctx, webhookPoll, true, func(ctx context.Context) (bool, error) {
			live, err := client.Resource(resource).Get(ctx, o.GetName(), metav1.GetOptions{})
			unserved := func(e endpoint.Endpoint) bool { return e.Port == endpoint.Unserved }
			return l.running.ended() || err == nil && !slices.ContainsFunc(endpointsOf(p, live), unserved), nil
		})
		if err != nil {
			return fmt.Errorf("the %s %s is not served yet, so requests that need it fail; the operator's log may say why", o.GetKind(), o.GetName())
		}
	}
	return nil
}
