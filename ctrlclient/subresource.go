package ctrlclient

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
)

// A subresource directs each call at one subresource of its first object.
type subresource struct {
	adapter *adapter
	name    string
}

func (s subresource) of(obj client.Object) access.Subresource {
	return access.Subresource{Of: plain(obj), Name: s.name}
}

func (s subresource) Get(ctx context.Context, obj, into client.Object, _ ...client.SubResourceGetOption) error {
	kind, err := s.adapter.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	return s.adapter.with(into, func(into object.Object) error {
		return s.adapter.get(ctx, client.ObjectKeyFromObject(obj), into, access.ReadOptions{Kind: kind, Subresource: s.of(obj), Live: true})
	})
}

func (s subresource) Create(ctx context.Context, obj, body client.Object, opts ...client.SubResourceCreateOption) error {
	if err := s.adapter.check(obj); err != nil {
		return err
	}
	return s.adapter.create(ctx, body, s.of(obj), &new(client.SubResourceCreateOptions).ApplyOptions(opts).CreateOptions)
}

func (s subresource) Update(ctx context.Context, obj client.Object, opts ...client.SubResourceUpdateOption) error {
	if err := s.adapter.check(obj); err != nil {
		return err
	}
	o := new(client.SubResourceUpdateOptions).ApplyOptions(opts)
	return s.adapter.update(ctx, cmp.Or(o.SubResourceBody, obj), s.of(obj), &o.UpdateOptions)
}

func (s subresource) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	if err := s.adapter.check(obj); err != nil {
		return err
	}
	o := new(client.SubResourcePatchOptions).ApplyOptions(opts)
	return s.adapter.patch(ctx, cmp.Or(o.SubResourceBody, obj), patch, s.of(obj), &o.PatchOptions)
}

func (s subresource) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.SubResourceApplyOption) error {
	obj, _, err := contentOf(config)
	if err != nil {
		return err
	}
	o := new(client.SubResourceApplyOptions).ApplyOpts(opts)
	return s.adapter.apply(ctx, config, cmp.Or(o.SubResourceBody, config), s.of(obj), &o.ApplyOptions)
}
