// Package helm keeps a release of a Helm chart as the children of a pass's object.
//
// It renders with Helm's own engine, applies with [settle.Pass.Ensure], and stores Helm's own
// records. So drift is repaired, writes are fenced, dry-run and explained, and "helm list",
// "helm history" and "helm get" work. The controller must set OwnsAny.
package helm

import (
	"context"
	"errors"
	"io/fs"

	"k8s.io/utils/lru"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/helm/render"
)

// A Chart is loaded once, and can be used by any number of passes at a time.
type Chart struct {
	chart    *render.Chart
	rendered *lru.Cache // see trust.go
}

// Load reads a chart from a directory or an archive. Its dependencies must be in
// its charts directory, and its schemas may refer to no other file or URL.
func Load(path string) (*Chart, error) { return chartOf(render.Load(path)) }

// LoadFS is [Load] for a path in fsys. Embed a directory with the "all:" prefix,
// or its _helpers.tpl is left out.
func LoadFS(fsys fs.FS, path string) (*Chart, error) { return chartOf(render.LoadFS(fsys, path)) }

func chartOf(chart *render.Chart, err error) (*Chart, error) {
	if err != nil {
		return nil, err
	}
	return &Chart{chart, lru.New(maxRendered)}, nil
}

// Name returns the name in the chart's Chart.yaml.
func (c *Chart) Name() string { return c.chart.Source.Name() }

// A Release is one installation of a chart. Only Chart and Name are required.
type Release struct {
	Chart *Chart
	// Name has at most 53 characters.
	Name string
	// Namespace defaults to that of the pass's object.
	Namespace string
	// Values go over the chart's own. They are a map or a struct that encodes as a JSON object.
	Values any
	// Trigger is any text. A change to it makes a new revision, as one to Values does.
	// That is how a hook that has failed is run again.
	Trigger string

	// Adopt takes over a release of this name and chart that "helm install" made.
	// One that Operator SDK made for the pass's object needs no Adopt.
	Adopt bool
	// Replace passes [settle.Replace] for each object.
	Replace bool
	// Labels go on each object, but not on its Pods.
	Labels map[string]string
	// SkipHooks names the events whose hooks are not run, such as "pre-delete".
	SkipHooks []string
	// Description is what "helm history" shows for a revision once it is deployed.
	Description string
	// WaitForDeletion has Uninstall wait until the objects have gone.
	WaitForDeletion bool

	// Status, if set, is filled by Ensure, also when that fails.
	Status *Status
}

// Status is how a release stands. It is zero if there is no revision.
type Status struct {
	// Revision is the latest. Deployed is the last whose objects were applied and whose hooks have run.
	Revision, Deployed int
	// Notes are the latest revision's. They often hold passwords.
	Notes string
}

// Ensure installs or upgrades the release, repairs its objects, and returns nil once all
// of them are ready by [settle.ChildReady]. Return its error, and then call [settle.Pass.Prune].
//
// It renders a new revision only if the chart, the values or the trigger have changed, or if
// a change to the server's APIs or to what a template looked up gives another result. The
// revision is stored before anything of it is applied, so random values survive a crash.
//
// Once a revision is deployed, the objects that only earlier ones had are deleted. A failure
// deletes nothing, and rolls nothing back. Beside the reasons of [settle.Pass.Ensure], it is
// Stalled with RenderFailed, RenderTooLarge, RenderTooSlow, ReleaseTooLarge or HookFailed.
func Ensure(ctx context.Context, p *settle.Pass, r Release) error {
	op, err := begin(p, r)
	if err != nil {
		return err
	}
	if r.Status != nil {
		defer func() { *r.Status = op.status() }()
	}
	if err := op.checkName(); err != nil {
		return err
	}
	if err := op.load(ctx); err != nil {
		return err
	}
	err = op.ensure(ctx)
	op.keep(ctx)
	return err
}

// Uninstall runs the release's delete hooks, and deletes its objects and its records. It is for
// Controller.Finalize, which should return its error. It spares the CRDs from the crds directory,
// what "helm.sh/resource-policy: keep" marks, and a release that is not the object's. If the
// object was deleted with orphan propagation, it does nothing.
func Uninstall(ctx context.Context, p *settle.Pass, r Release) error {
	op, err := begin(p, r)
	if err != nil || op.checkName() != nil { // nothing was installed under such a name
		return err
	}
	if orphaned, err := op.pass.Children.Orphaned(ctx); err != nil || orphaned {
		return err
	}
	switch err := op.load(ctx); {
	case errors.As(err, new(notOurs)):
		return nil
	case err != nil || op.latest == nil:
		return err
	}
	err = op.uninstall(ctx)
	if err != nil {
		op.keep(ctx)
	}
	return err
}
