package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/settle-k8s/settle/ctrlcache"
)

// contenders returns settle, then the one that targets refer to, then any others.
func (p plan) contenders() []contender {
	if p.Ctrlcache {
		return []contender{
			peer{options: manager.Options{NewCache: ctrlcache.New}}.contender("with settle's cache"),
			peer{}.contender("controller-runtime"),
		}
	}
	return []contender{
		settleContender("settle"),
		peer{}.contender("controller-runtime"),
		peer{
			options: manager.Options{Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields()}},
			indexed: true, readsItsWrites: true, filters: true,
		}.contender("controller-runtime, tuned"),
	}
}

// A contender is a library with its settings.
type contender struct {
	name string
	// module is the same for all settings of one library.
	module     string
	newLibrary func(*rest.Config, *runtime.Scheme) (library, error)
	// newOperator returns the Database operator for one namespace, which calls passed after each pass.
	newOperator func(cfg *rest.Config, namespace string, passed func()) (databaseOperator, error)
	newCensus   func(*rest.Config, census) (run func(context.Context) error, err error)
	newParent   func(*rest.Config, parent) (run func(context.Context) error, err error)
	// watchFleet watches three kinds in each of the trial's other clusters, and calls synced once it has them all.
	watchFleet func(ctx context.Context, t *trial, synced func()) error
}

// A databaseOperator is the example, or its twin.
type databaseOperator struct {
	run func(context.Context) error
	// wake puts a key straight on the queue, once there has been a pass.
	wake func(client.ObjectKey) error
}

// A library is a manager of either sort, used only through its public API.
type library interface {
	// control registers a controller of Pods. It is called before run.
	control(pass func(*corev1.Pod)) error
	run(context.Context) error
	// sync returns once k is cached and indexed.
	sync(ctx context.Context, k kind) error
	get(context.Context, kind, client.ObjectKey) (client.Object, error)
	list(context.Context, kind, query) ([]client.Object, error)
}

// A query selects by workload label or by owner, or else everything. An owner comes with its namespace.
type query struct {
	namespace, workload string
	owner               types.UID
}
