// Package devloop runs a project's operator on a local cluster, and replaces it when the source changes.
package devloop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/dev/childproc"
	"github.com/settle-k8s/settle/internal/dev/controlplane"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/dev/manifest"
)

// lookEvery is also how long the source must rest before it is built, so that saving several files is one change.
const lookEvery = 300 * time.Millisecond

// A Loop is one project on one cluster.
type Loop struct {
	Project *project.Project
	Cluster *devcluster.Cluster
	// Installed is what the cluster was given of the project's manifests.
	Installed []manifest.Object
	// Args go to the operator, after its --kubeconfig.
	Args []string
	// Stdout gets the loop's own news. The operator writes to both.
	Stdout, Stderr io.Writer

	builds   int
	embedded []string
	running  *operator // nil if none is
}

// Manifests returns what a local cluster needs of a project's base. That leaves out
// the Deployment, whose Pods would look Ready and do nothing, and the Prometheus operator's kinds.
func Manifests(p *project.Project) ([]manifest.Object, error) {
	objects, err := manifest.Read(p.Path(project.Base))
	if err != nil {
		return nil, fmt.Errorf(`%w; run "settle generate"`, err)
	}
	return slices.DeleteFunc(objects, func(o manifest.Object) bool {
		return o.GetKind() == "Deployment" || o.GroupVersionKind().Group == generate.PrometheusGroup
	}), nil
}

// Run returns when ctx has ended and the operator has stopped. A mistake in the
// source is reported, and the last good operator runs on until it is mended.
// It calls tried once, when the first operator is ready for requests or has failed.
func (l *Loop) Run(ctx context.Context, tried func()) {
	defer func() { l.running.stop() }()
	tried = sync.OnceFunc(tried)
	var built, seen snapshot
	for ticks := time.Tick(lookEvery); ; {
		if !l.Project.HasGo() {
			l.embedded, _ = l.Project.Files() // generating names one that cannot be read
			l.embedded = slices.DeleteFunc(l.embedded, func(path string) bool { return strings.HasPrefix(path, l.Cluster.Dir()) })
		}
		now := look(l.Project.Dir, l.embedded)
		if !now.equal(built) && (now.equal(seen) || built == nil) {
			if err := l.replace(ctx); err != nil && ctx.Err() == nil {
				fmt.Fprintf(l.Stdout, "%v\nWaiting for a change.\n", err)
			}
			built = now.with(l.embedded)
			tried()
		}
		seen = now
		select {
		case <-ctx.Done():
			return
		case <-l.running.done():
			fmt.Fprintf(l.Stdout, "The operator has ended (%s). Waiting for a change.\n", l.running.cmd.ProcessState)
			l.running = nil
		case <-ticks:
		}
	}
}

// replace stops the old operator only once the new one has been built.
func (l *Loop) replace(ctx context.Context) error {
	fmt.Fprintln(l.Stdout, "Building the operator.")
	p, err := project.Open(l.Project.Dir)
	if err != nil {
		return err
	}
	output, err := generate.Run(ctx, p)
	if err != nil {
		return err
	}
	if _, err := output.Write(false); err != nil {
		return err
	}
	program, err := l.build(ctx, p)
	if err != nil {
		return err
	}

	if l.running != nil && HasWebhooks(p, l.Installed) {
		fmt.Fprintln(l.Stdout, "Restarting it. Until it runs, requests that need its webhooks fail.")
	}
	l.running.stop()
	l.running = nil
	kubeconfig, err := l.writeKubeconfig(p)
	if err := errors.Join(err, l.install(ctx, p)); err != nil {
		return err
	}
	if l.running, err = start(program, kubeconfig, p.Args(), l); err != nil {
		return err
	}
	if err := l.awaitWebhooks(ctx, p); err != nil && ctx.Err() == nil {
		fmt.Fprintf(l.Stdout, "Warning: %v.\n", err)
	}
	if !l.running.ended() && ctx.Err() == nil {
		fmt.Fprintf(l.Stdout, "The operator is running as the ServiceAccount %s/%s.\n", p.Namespace, p.Name)
	}
	return nil
}

// build returns the operator's program.
func (l *Loop) build(ctx context.Context, p *project.Project) (program string, err error) {
	if !p.HasGo() {
		return os.Executable()
	}
	if l.embedded, err = embeddedFiles(ctx, p); err != nil {
		return "", err
	}
	// Two names take turns, since Windows cannot replace a program that runs.
	program = filepath.Join(l.Cluster.Dir(), "run", fmt.Sprint(p.Name, "-", l.builds%2, childproc.ExeSuffix))
	if _, err := p.Go(ctx, "build", "-buildvcs=false", "-o", program, "."); err != nil {
		return "", err
	}
	l.builds++
	return program, nil
}

func (l *Loop) writeKubeconfig(p *project.Project) (path string, err error) {
	cfg, err := l.Cluster.ServiceAccountConfig(p.Namespace, p.Name)
	if err != nil {
		return "", err
	}
	path = filepath.Join(l.Cluster.Dir(), "keys", "operator.kubeconfig")
	return path, clientcmd.WriteToFile(*controlplane.Kubeconfig(cfg), path)
}

// install applies the base, and deletes what it no longer has, such as a webhook
// that would now refuse every write. It keeps what holds the user's objects.
func (l *Loop) install(ctx context.Context, p *project.Project) error {
	objects, err := Manifests(p)
	if err != nil {
		return err
	}
	if err := l.Cluster.Apply(ctx, objects); err != nil {
		return err
	}
	dropped := slices.DeleteFunc(l.Installed, func(old manifest.Object) bool {
		return old.GetKind() == "CustomResourceDefinition" || old.GetKind() == "Namespace" || slices.ContainsFunc(objects, func(o manifest.Object) bool {
			return o.GetKind() == old.GetKind() && o.GetNamespace() == old.GetNamespace() && o.GetName() == old.GetName()
		})
	})
	l.Installed = objects
	return manifest.Delete(ctx, l.Cluster.Config(), dropped)
}
