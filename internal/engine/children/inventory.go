package children

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/primary"
)

// isFar reports whether an owner reference cannot reach the owner from namespace.
func (s *Set) isFar(namespace string) bool {
	return s.site.IsRemote() || s.owner.Namespace != "" && namespace != s.owner.Namespace
}

// hold stores on the owner what it takes to find a child again and to outlast it.
// It must succeed before that child is written. run says that the child gets a finalizer.
func (s *Set) hold(ctx context.Context, kind schema.GroupVersionKind, namespace string, retain, run bool) error {
	far := s.isFar(namespace) && !retain
	if !far && !run && (retain || s == s.home && slices.Contains(s.Owns, kind)) {
		return nil
	}
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	place := s.state.Record.InventoryOf(s.site).Place(kind.GroupKind())
	stored := place.Has(namespace) && place.GroupVersionKind() == kind && (place.Once || !run) &&
		(s.state.Finalizer || !far && !run) && (s.state.Record.Witness || !far)
	if !stored {
		if err := s.editStateLocked(ctx, func(state *primary.State) {
			state.Finalizer, state.Record.Witness = state.Finalizer || far || run, state.Record.Witness || far
			inventory := state.Record.InventoryOf(s.site).With(kind, namespace, run)
			if s == s.home { // a tenant may not be allowed to list all namespaces
				inventory = inventory.Bounded()
			}
			if state.Record.SetInventory(s.site, inventory); far && s.owner.Namespace == "" {
				state.Record.WitnessIn = cmp.Or(state.Record.WitnessIn, s.site.Kubeconfig.Key().Namespace)
			}
		}); err != nil {
			return err
		}
	}
	if far {
		return s.home.ensureWitness(ctx)
	}
	return nil
}

// HasHad reports whether the inventory has kind in this site.
func (s *Set) HasHad(kind schema.GroupKind) bool {
	return len(s.record().InventoryOf(s.site).Place(kind).Namespaces) > 0
}

func (s *Set) record() owner.Record {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	return s.state.Record
}

func (s *Set) inventory() owner.Inventory { return s.record().InventoryOf(s.site) }

func (s *Set) editRecord(ctx context.Context, edit func(*owner.Record)) error {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	return s.editStateLocked(ctx, func(state *primary.State) { edit(&state.Record) })
}

func (s *Set) editStateLocked(ctx context.Context, edit func(*primary.State)) error {
	state, err := s.Primary.Detached().EditState(ctx, s.home.Client, s.Names, func(state *primary.State) {
		state.Record.UID = cmp.Or(state.Record.UID, s.FirstUID)
		edit(state)
	})
	if err == nil {
		s.state = state
	}
	return err
}

// shrinkInventory drops the places that had no child in a complete listing, and that the pass did not want.
func (s *Set) shrinkInventory(ctx context.Context, children []child, wanted map[cluster.Ref]bool) error {
	if len(s.inventory()) == 0 {
		return nil
	}
	used := map[spot]bool{}
	use := func(kind schema.GroupKind, namespace string) {
		used[spot{kind, namespace}], used[spot{kind, owner.AnyNamespace}] = true, true
	}
	for _, c := range children {
		use(c.resource.Kind.GroupKind(), c.Namespace)
	}
	for ref := range wanted {
		use(ref.Kind, ref.Key.Namespace)
	}
	var empty []spot
	for _, place := range s.inventory() {
		for _, namespace := range place.Namespaces {
			if at := (spot{place.GroupVersionKind().GroupKind(), namespace}); !used[at] && !s.hasLeft(at.kind, namespace) {
				empty = append(empty, at)
			}
		}
	}
	if len(empty) == 0 {
		return nil
	}
	return s.editRecord(ctx, func(r *owner.Record) {
		inventory := r.InventoryOf(s.site)
		for i, place := range inventory {
			inventory[i].Namespaces = slices.DeleteFunc(place.Namespaces, func(namespace string) bool {
				return slices.Contains(empty, spot{place.GroupVersionKind().GroupKind(), namespace})
			})
		}
		r.SetInventory(s.site, slices.DeleteFunc(inventory, func(place owner.Place) bool { return len(place.Namespaces) == 0 }))
	})
}
