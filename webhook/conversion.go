package webhook

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/server/hooks"
)

// A Conversion converts between two versions of a custom kind. Choose one version,
// usually the stored one, as the hub of all the kind's conversions: the others
// then reach each other through it.
//
// Both functions are required. to starts empty but for a copy of from's metadata, of
// which only labels and annotations may change. A field that the other version lacks is
// lost unless it is kept in an annotation; settletest.RoundTrip finds such losses.
//
// They run concurrently, for reads too, and one error or panic fails a whole list.
// So they should accept whatever can be stored, and depend on nothing but the object.
type Conversion[Hub, Spoke settle.Object] struct {
	// ToHub fills in the hub's version of an object, status included.
	ToHub func(from Spoke, to Hub) error
	// FromHub is its reverse.
	FromHub func(from Hub, to Spoke) error
}

// RegisterConversion adds a conversion to m, which serves all of them at /convert.
// Both types must be in its scheme. Call it before Run.
func RegisterConversion[Hub, Spoke settle.Object](m *settle.Manager, c Conversion[Hub, Spoke]) error {
	if m == nil {
		return errNoManager
	}
	const setting = "a Go type of its own"
	host := hooks.HostOf(m)
	hub, hubErr := host.KindOf(reflect.TypeFor[Hub](), schema.GroupVersionKind{}, setting)
	spoke, spokeErr := host.KindOf(reflect.TypeFor[Spoke](), schema.GroupVersionKind{}, setting)
	if err := errors.Join(hubErr, spokeErr); err != nil {
		return fmt.Errorf("registering a conversion: %w", err)
	}
	if c.ToHub == nil || c.FromHub == nil {
		return fmt.Errorf("the conversion of %s %s lacks a direction; set both ToHub and FromHub", spoke.Kind, spoke.Version)
	}
	return host.BeforeRun("the conversion of "+hub.Kind, func() error {
		return host.Server.AddConversion(hub, spoke, hooks.NewStep(spoke, hub, c.ToHub), hooks.NewStep(hub, spoke, c.FromHub))
	})
}
