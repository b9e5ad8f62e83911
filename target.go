package settle

import (
	"context"

	"github.com/settle-k8s/settle/internal/engine/owner"
)

// A Target is a cluster, and whom to act as there. The zero value is this cluster and the operator itself.
type Target struct {
	// Kubeconfig is a Secret in this cluster, which the operator reads with its own
	// rights. If it is zero, the target is this cluster. See Options.AllowInKubeconfigs.
	Kubeconfig Key
	// KubeconfigKey is where in that Secret the kubeconfig is. If it is empty, it is
	// the first of "kubeconfig", "value" and "value.yaml" that the Secret has.
	KubeconfigKey string
	// ServiceAccount is impersonated, so that each read and write has its rights and
	// no more. Here and in Kubeconfig, half a key is an error.
	ServiceAccount Key
}

// In returns the same pass in another cluster, or as a tenant. Its reads see its writes and wake
// the key, its writes are fenced, recorded and dry-run, and its children belong to the same owner.
// Status, Events and Checkpoint still concern the pass's object, with the operator's rights.
//
// Return its error. It is [Blocked] while the cluster is down, or its Secret is missing or
// refused, and [Progressing] if it is still connecting after another has failed. The key runs again when that changes.
//
// [Pass.Prune] on the result prunes that target. On p it prunes every target,
// those that this pass no longer asks for included. docs/fleet.md has the rest.
func (p *Pass) In(ctx context.Context, t Target) (*Pass, error) {
	view, err := p.pass.In(ctx, owner.Target{Kubeconfig: owner.NameOf(t.Kubeconfig), KubeconfigKey: t.KubeconfigKey, ServiceAccount: owner.NameOf(t.ServiceAccount)})
	if err != nil {
		return nil, err
	}
	return newPass(view), nil
}
