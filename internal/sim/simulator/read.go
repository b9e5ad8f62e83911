package simulator

import (
	"cmp"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	optionscheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	listvalidation "k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

func (x *exchange) readQuery(opts runtime.Object) error {
	if err := optionscheme.ParameterCodec.DecodeParameters(x.query, metav1.SchemeGroupVersion, opts); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}

func invalidOptions(kind string, errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", errs)
}

func (x *exchange) get() error {
	if x.query.Has("watch") {
		return kinds.Unsupported("watching by name rather than by field selector")
	}
	if err := x.negotiate(false); err != nil {
		return err
	}
	if err := x.registry.CheckReached(x.query.Get("resourceVersion")); err != nil {
		return err
	}
	obj, err := x.registry.Get(x.kind, x.key)
	if err == nil && x.subresource == kinds.Scale {
		obj, err = x.kind.ScaleOf(obj)
	}
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, obj)
}

func (x *exchange) listOptions() (*internalversion.ListOptions, error) {
	const streamingLists = true
	opts := &internalversion.ListOptions{}
	if err := cmp.Or(x.readQuery(opts), invalidOptions("ListOptions", listvalidation.ValidateListOptions(opts, streamingLists))); err != nil {
		return nil, err
	}
	return opts, x.negotiate(!opts.Watch)
}

func (x *exchange) selection(opts *internalversion.ListOptions) registry.Selection {
	return registry.Selection{Kind: x.kind, Namespace: x.key.Namespace, Labels: opts.LabelSelector, Fields: opts.FieldSelector}
}

func (x *exchange) list(opts *internalversion.ListOptions) (registry.Page, error) {
	return x.registry.List(x.selection(opts), registry.Paging{
		ResourceVersion: opts.ResourceVersion,
		Match:           opts.ResourceVersionMatch,
		Limit:           opts.Limit,
		Continue:        opts.Continue,
	})
}

func (x *exchange) listOrWatch() error {
	opts, err := x.listOptions()
	if err != nil {
		return err
	}
	if opts.Watch {
		return x.watch(opts)
	}
	page, err := x.list(opts)
	if err != nil {
		return err
	}
	return x.replyList(page)
}
