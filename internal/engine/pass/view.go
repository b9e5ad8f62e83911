package pass

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/children"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/remote"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// A View is a pass in one cluster, with one identity. It is the Caller of its reads and writes there.
type View struct {
	*Pass
	Client   *access.Client
	Children *children.Set // nil in a task

	target  owner.Target
	cluster owner.ClusterID
}

func (p *Pass) newView(c *cluster.Cluster) *View {
	v := &View{Pass: p, Client: p.Controller.Operator.Client()}
	v.Client.Cluster, v.Client.Caller, v.Client.Fence = c, v, p.writable
	v.Client.Applier = func() string { return p.Controller.Name }
	return v
}

// In returns the pass in target.
func (p *View) In(ctx context.Context, target owner.Target) (*View, error) {
	if p != p.Home { // or a tenant's pass would lead back to the operator's rights
		return nil, errors.New("a pass that In returned leads nowhere else; call In on the pass that your function was given")
	}
	if err := p.usable(); err != nil {
		return nil, err
	}
	v, err := p.visit(ctx, target)
	switch {
	case p.Children == nil || v == p.Home:
		return v, err
	case err != nil:
		return nil, p.Children.Unreached(target, err)
	}
	if err := v.Children.Enter(ctx); err != nil {
		return nil, err
	}
	return v, nil
}

func (p *Pass) childrenIn(ctx context.Context, target owner.Target) (*children.Set, error) {
	v, err := p.visit(ctx, target)
	if err != nil {
		return nil, err
	}
	return v.Children, nil
}

// visit returns the pass's one view of target. From then on, a change to the connection wakes the key.
func (p *Pass) visit(ctx context.Context, target owner.Target) (*View, error) {
	if target == (owner.Target{}) {
		return p.Home, nil
	}
	if err := remote.CheckTarget(target); err != nil {
		return nil, err
	}
	v, hold := p.beginVisit(target)
	switch {
	case v != nil:
		return v, nil
	case hold == nil:
		return nil, errEnded
	}
	secretKey, account := target.Kubeconfig.Key(), target.ServiceAccount.Key()
	p.secrets.PublicNames(secretKey.Namespace, secretKey.Name, account.Namespace, account.Name)
	secret, err := p.readKubeconfig(ctx, target)
	if apierrors.IsNotFound(err) {
		hold.Disconnect(err)
	}
	if err != nil {
		return nil, err
	}
	// After one failure the pass waits for no more, or each cluster that hangs would delay those after it.
	c, id, err := hold.Connect(ctx, secret, !p.unreached.Load())
	if err != nil {
		p.unreached.Store(true)
		return nil, err
	}
	v = p.newView(c)
	if v.target, v.cluster = target, id; p.Children != nil {
		v.Children = p.Children.At(v.Client, target, id)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.views[target] == nil { // unless another goroutine was quicker
		p.views[target] = v
	}
	return p.views[target], nil
}

// beginVisit returns the view of target if the pass has one, and otherwise a hold, unless the pass has ended.
func (p *Pass) beginVisit(target owner.Target) (*View, *remote.Hold) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if v := p.views[target]; v != nil || p.ended {
		return v, nil
	}
	if p.views == nil {
		p.views = map[owner.Target]*View{}
	}
	p.views[target] = nil
	c, key := p.Controller, p.Key
	return nil, p.Memory.hold(target, func() *remote.Hold { return c.Operator.Remotes.Hold(target, func() { c.Reconnected(key) }) })
}

// readKubeconfig returns nil for the operator's own cluster. The Secret is no child that the pass asked for.
func (p *Pass) readKubeconfig(ctx context.Context, target owner.Target) (*corev1.Secret, error) {
	if !target.IsRemote() {
		return nil, nil
	}
	objects, key := p.Client.Cluster.Cache, target.Kubeconfig.Key()
	read := cache.Read{Kind: corev1.SchemeGroupVersion.WithKind("Secret"), Like: &corev1.Secret{}, Tracker: p.Run}
	obj, err := objects.Get(ctx, read, key)
	dependency := explain.Dependency{Verb: "get", Object: explain.RefTo(read.Kind, key)}
	defer func() { p.Trace.Read(dependency) }()
	switch {
	case apierrors.IsNotFound(err):
		return nil, outcome.Declare(outcome.Blocked, "NotFound", "the kubeconfig's %s was not found: %w", object.Describe(read.Kind.Kind, key), err)
	case err != nil:
		p.noteFailure(read.Kind, err)
		dependency.Error = err.Error()
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	dependency.Found = 1
	p.saw(obj.(object.Object))
	return obj.(*corev1.Secret), nil
}

// doubtElsewhere lets the pass's other views of the same cluster see a write, since each has a cache of its own.
func (p *View) doubtElsewhere(wr *access.Write) {
	p.mu.Lock()
	var others []*View
	for _, v := range p.views {
		if v != nil && v != p && v.cluster.Same(p.cluster) {
			others = append(others, v)
		}
	}
	p.mu.Unlock()
	if p != p.Home && !p.target.IsRemote() {
		others = append(others, p.Home)
	}
	for _, v := range others {
		v.Client.Cluster.Cache.Doubt(wr.Resource.Kind.GroupKind(), wr.Key)
	}
}

// ReleaseUnused lets go of the clusters that the key's last pass used, and this one did not. It is the runtime's.
func (p *Pass) ReleaseUnused() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Memory.keepHolds(p.views)
}
