package settletest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/check"
)

// An Option changes a [Check] or a [Play]. Each [ClusterOption] is one too.
type Option interface {
	applyToScenario(*check.Options) error
}

type option func(*check.Options) error

func (o option) applyToScenario(opts *check.Options) error { return o(opts) }

func (o ClusterOption) applyToScenario(opts *check.Options) error {
	if o.apply == nil {
		return nil
	}
	return o.apply(&opts.Cluster)
}

// RealCluster plays each run on a new [Cluster], by the real clock. A run then
// takes many seconds, so narrow a Check with [Faults] or with the replay flag.
func RealCluster() Option {
	return option(func(o *check.Options) error {
		o.Real = true
		return nil
	})
}

// Faults limits a [Check] to some faults. It also turns the variations off, unless [Variations]
// names some. With no faults, it makes only the clean runs and the restarts.
func Faults(faults ...Fault) Option {
	return option(func(o *check.Options) error {
		o.Faults = []check.Fault{}
		for _, fault := range faults {
			if !slices.Contains(check.AllFaults(), check.Fault(fault)) {
				return fmt.Errorf("the option Faults was given %q, which is none of %q", fault, check.AllFaults())
			}
			o.Faults = append(o.Faults, check.Fault(fault))
		}
		return nil
	})
}

// Variations limits a [Check] to some variations. Without it Check tries all of
// them, unless [Faults] or [RealCluster] is given.
func Variations(variations ...Variation) Option {
	return option(func(o *check.Options) error {
		o.Variations = []check.Variation{}
		for _, v := range variations {
			if !slices.Contains(check.AllVariations(), check.Variation(v)) {
				return fmt.Errorf("the option Variations was given %q, which is none of %q", v, check.AllVariations())
			}
			o.Variations = append(o.Variations, check.Variation(v))
		}
		return nil
	})
}

// Accept lets a [Check] pass in spite of the findings with these names, which a failure prints.
func Accept(names ...string) Option {
	return option(func(o *check.Options) error {
		o.Accepted = append(o.Accepted, names...)
		return nil
	})
}

// Ignore lets fields differ between runs and change for ever, as a heartbeat or
// a count of attempts does. kind is that of an object, or a name given to
// [Run.Outside]. A path has no list indexes, and covers all below it. With no
// path the whole kind is ignored.
//
//	settletest.Ignore("Database", "status.attempts", "status.members.lastSeen")
func Ignore(kind string, paths ...string) Option {
	return option(func(o *check.Options) error {
		if kind == "" || slices.Contains(paths, "") {
			return errors.New(`the option Ignore needs a kind and paths that are not empty, such as "Database" and "status.attempts"`)
		}
		o.Ignored = append(o.Ignored, check.Ignored{Kind: kind, Paths: paths})
		return nil
	})
}

// SettleAfter says how long nothing must change for [Run.Settle] to return. Make
// it longer than the controller's longest wait between two changes. The default
// is 15 minutes on the simulator, and 10 seconds on a real cluster.
func SettleAfter(quiet time.Duration) Option {
	return option(func(o *check.Options) error {
		if quiet < time.Second || quiet > 365*24*time.Hour {
			return fmt.Errorf("the option SettleAfter was given %v; pass between a second and a year", quiet)
		}
		o.Quiet = quiet
		return nil
	})
}

// ServiceAccount runs the controllers with the permissions of a ServiceAccount,
// and fails a run in which they lack one. Install its roles and their bindings
// with [Manifests].
func ServiceAccount(namespace, name string) Option {
	return option(func(o *check.Options) error {
		if namespace == "" || name == "" {
			return errors.New("the option ServiceAccount needs both a namespace and a name")
		}
		o.ServiceAccount = types.NamespacedName{Namespace: namespace, Name: name}
		return nil
	})
}
