// Package program checks a controller that is another process, for "settle check".
package program

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/check"
)

// Check runs command as the controller of a scenario that applies each step and settles,
// and at the end deletes what it applied. No process of the command outlives it.
func Check(ctx context.Context, command []string, steps [][]manifest.Object, opts check.Options) (check.Report, error) {
	if _, err := exec.LookPath(command[0]); err != nil {
		return check.Report{}, err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	return check.Program(ctx, func(c *check.Cluster) {
		c.Start(func(ctx context.Context, cfg *rest.Config) error {
			err := run(ctx, command, cfg, c.Log)
			if errors.Is(err, errPortInUse) {
				giveUp(err)
			}
			return err
		})
		for _, objects := range steps {
			must(c, "Applying a step", manifest.Apply(c.Context(), c.Config(), objects))
			c.Settle()
		}
		for _, objects := range deletions(steps) {
			must(c, "Deleting what was applied", manifest.Delete(c.Context(), c.Config(), objects))
			c.Settle()
		}
	}, opts)
}

func must(c *check.Cluster, doing string, err error) {
	if err != nil {
		c.Fatalf(fmt.Sprint(doing, " failed: %v"), err)
	}
}

// deletions puts custom resources first and by themselves, since their finalizers may
// need the rest. CRDs stay, or the program would lose its watches.
func deletions(steps [][]manifest.Object) [][]manifest.Object {
	_, objects := manifest.SplitCRDs(slices.Concat(steps...))
	var custom, builtIn []manifest.Object
	seen := map[string]bool{}
	for _, o := range slices.Backward(objects) {
		switch id := fmt.Sprint(o.GroupVersionKind().GroupKind(), o.GetNamespace(), "/", o.GetName()); {
		case seen[id]:
		case scheme.Scheme.Recognizes(o.GroupVersionKind()):
			builtIn, seen[id] = append(builtIn, o), true
		default:
			custom, seen[id] = append(custom, o), true
		}
	}
	return slices.DeleteFunc([][]manifest.Object{custom, builtIn}, func(objects []manifest.Object) bool { return len(objects) == 0 })
}
