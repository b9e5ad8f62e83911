package cache

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// fieldIndexPrefix begins the name of the index that holds a selectable field.
const fieldIndexPrefix = "settle:field:"

// A fieldPlan is how a list's field selector is met.
//
// Only the server knows which fields of a kind can be selected, so it is asked
// before a field is first indexed. That takes no permission but list.
type fieldPlan struct {
	server  []store.FieldTerm // what a live list sends
	indexed []store.FieldTerm // on the user's indexes, which the server does not know
	stored  []store.FieldTerm // all that a store can judge, and so what a pass depends on
	partial bool              // some term is not among those, so the list must be live
}

// planFields does no I/O, so that a read can register its dependency first.
func (c *Cache) planFields(gvk schema.GroupVersionKind, terms []store.FieldTerm) (plan fieldPlan) {
	for _, t := range terms {
		if t.Index != "" {
			plan.indexed, plan.stored = append(plan.indexed, t), append(plan.stored, t)
			continue
		}
		plan.server = append(plan.server, t)
		switch index := fieldIndexPrefix + t.Field; {
		case t.Field == store.NameField || t.Field == store.NamespaceField:
		case c.HasIndex(gvk, index) || !c.Scope(gvk.GroupKind()).OnDemand && c.fieldValue(gvk, t.Field) != nil:
			t.Index = index
		default:
			plan.partial = true
			continue
		}
		plan.stored = append(plan.stored, t)
	}
	return plan
}

// selector returns what the server is sent.
func (plan fieldPlan) selector() string {
	texts := make([]string, len(plan.server))
	for i, t := range plan.server {
		texts[i] = t.String()
	}
	return strings.Join(texts, ",")
}

// checkFields asks the server about each field that it has not accepted before.
func (p *partition) checkFields(ctx context.Context, plan fieldPlan) error {
	c, gvk := p.kind.cache, p.kind.gvk
	for _, t := range plan.server {
		if t.Field == store.NameField || t.Field == store.NamespaceField && p.Resource.Namespaced || c.HasIndex(gvk, fieldIndexPrefix+t.Field) {
			continue
		}
		probe := p.Selection // its first object matches, so the server does not search
		probe.Fields = strings.TrimPrefix(p.Fields+","+store.FieldTerm{Field: t.Field, Value: "-", Not: true}.String(), ",")
		if _, err := c.Client.Version(ctx, probe); err != nil {
			return c.unserved(gvk, unselectable(gvk, t.Field, err))
		}
	}
	return nil
}

// indexFields adds the indexes of a plan that the server has accepted.
func (c *Cache) indexFields(gvk schema.GroupVersionKind, plan fieldPlan) {
	for _, t := range plan.stored {
		if t.Index == "" || c.HasIndex(gvk, t.Index) {
			continue
		}
		value := c.fieldValue(gvk, t.Field)
		c.AddIndex(gvk, t.Index, func(obj wire.Object) ([]string, error) {
			text, err := value(obj)
			return []string{text}, err
		})
	}
}

// unselectable adds the fix to the server's refusal of a field selector. Any other error stays as it is.
func unselectable(gvk schema.GroupVersionKind, what string, err error) error {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); !ok || what == "" || !apierrors.IsBadRequest(refusal) {
		return err
	}
	return fmt.Errorf("%s cannot be selected by %s; use a field that the server or the CRD's selectableFields allow, or index it with RegisterIndex: %w", gvk.Kind, what, err)
}
