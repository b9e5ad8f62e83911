package primary

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/patch"
)

// Names are where one controller keeps its state on an object.
type Names struct {
	Finalizer string
	Record    string // an annotation
}

// State is what one controller keeps on an object.
type State struct {
	Finalizer bool
	Record    owner.Record // zero if there is none
}

// StateOf returns the state that obj, a version of the object, holds under names.
func (o *Object) StateOf(obj metav1.Object, names Names) State {
	return State{Finalizer: slices.Contains(obj.GetFinalizers(), names.Finalizer), Record: o.Owner.ParseRecord(obj.GetAnnotations()[names.Record])}
}

// Detached returns o for writes that leave Working alone, since other goroutines may be reading it.
func (o *Object) Detached() *Object {
	return &Object{Kind: o.Kind, Owner: o.Owner, Stray: o.Stray, Read: o.Read, Saved: &metav1.PartialObjectMetadata{}, Working: &metav1.PartialObjectMetadata{}}
}

// EditState has edit change the controller's state on the newest version of the
// object, saves the finalizer and the record in one write, and returns the result.
// Other finalizers and annotations stay as the server has them.
func (o *Object) EditState(ctx context.Context, c *access.Client, names Names, edit func(*State)) (state State, err error) {
	err = o.patch(ctx, c, &metav1.PartialObjectMetadata{}, "", func(live object.Object) (patch.Object, error) {
		state = o.StateOf(live, names)
		held := state.Finalizer
		edit(&state)
		if state.Record.Selector = ""; state.Finalizer {
			state.Record.Selector = c.Cluster.Cache.Scope(o.Kind.GroupKind()).Selector()
		}
		metadata := patch.Object{}
		if state.Finalizer != held {
			if state.Finalizer && live.GetDeletionTimestamp() != nil {
				return nil, ErrGone
			}
			metadata["finalizers"] = withFinalizer(live.GetFinalizers(), names.Finalizer, state.Finalizer)
		}
		switch text := o.Owner.FormatRecord(state.Record); text {
		case live.GetAnnotations()[names.Record]:
		case "":
			metadata["annotations"] = patch.Object{names.Record: nil}
		default:
			metadata["annotations"] = patch.Object{names.Record: text}
		}
		if len(metadata) == 0 {
			return nil, nil
		}
		return patch.Object{"metadata": metadata}, nil
	})
	if err != nil {
		return state, fmt.Errorf("saving finalizer %s and its annotation: %w", names.Finalizer, err)
	}
	o.Saved = patch.ShallowCopy(o.Saved)
	o.setState(o.Saved, names, state)
	o.setState(o.Working, names, state)
	return state, nil
}

// setState changes none of obj's maps and lists, which it may share.
func (o *Object) setState(obj metav1.Object, names Names, state State) {
	if slices.Contains(obj.GetFinalizers(), names.Finalizer) != state.Finalizer {
		obj.SetFinalizers(withFinalizer(obj.GetFinalizers(), names.Finalizer, state.Finalizer))
	}
	if text := o.Owner.FormatRecord(state.Record); text != obj.GetAnnotations()[names.Record] {
		annotations := map[string]string{}
		maps.Copy(annotations, obj.GetAnnotations())
		if delete(annotations, names.Record); text != "" {
			annotations[names.Record] = text
		}
		obj.SetAnnotations(annotations)
	}
}

func withFinalizer(finalizers []string, name string, present bool) []string {
	finalizers = slices.DeleteFunc(slices.Clone(finalizers), func(f string) bool { return f == name })
	if present {
		return append(finalizers, name)
	}
	return finalizers
}
