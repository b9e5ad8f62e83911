package primary

import (
	"net/http"
	"reflect"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/patch"
)

// The stored status can differ from Saved's through the pass's own doing: it wrote
// through a copy of the object, or the server pruned or defaulted what it wrote.
// That is no conflict, and another writer's change may be one. So the object keeps a
// trail of versions that says which was which, and the unsaved edit is replayed along it.

// A version is one state of the status.
type version struct {
	own bool // the pass's own write made it from the version before
	// load returns an object that has only the status, or nil if that is unknown.
	// Most versions are never needed, so they are not decoded until then.
	load func() patch.Object
}

// Wrote notes a successful write by the pass, which may be of this object's status.
func (o *Object) Wrote(wr *access.Write, reply object.Object) {
	if wr.DryRun || wr.Subresource != "status" || wr.Resource.Kind != o.Kind || reply.GetUID() != o.Owner.UID {
		return
	}
	write, effect := *wr, wr.Record.Effect
	decode := func(raw wire.Object) patch.Object {
		obj, err := effect.Cache.Decode(raw, o.Kind, &unstructured.Unstructured{})
		if err != nil {
			return nil
		}
		return onlyStatus(obj.(*unstructured.Unstructured).Object)
	}
	before := func() patch.Object {
		if effect.Old == nil || effect.Cache.Scope(o.Kind.GroupKind()).OnDemand { // whose entries hold only metadata
			return nil
		}
		raw, err := effect.Old.Raw()
		if err != nil {
			return nil
		}
		return decode(raw)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.trail = append(o.trail,
		version{false, before},
		version{true, func() patch.Object { return requested(&write, before) }},
		version{true, func() patch.Object { return decode(write.Reply) }})
}

// requested returns the status that wr asked for, if that can be told without the server.
func requested(wr *access.Write, before func() patch.Object) patch.Object {
	data := wr.Body
	if wr.Method != http.MethodPut {
		old := before()
		if old == nil || wr.ContentType != string(types.MergePatchType) {
			return nil
		}
		encoded, _ := utiljson.Marshal(old) // it was decoded from JSON
		data, _ = jsonpatch.MergePatch(encoded, wr.Body)
	}
	var whole patch.Object
	if utiljson.Unmarshal(data, &whole) != nil {
		return nil
	}
	return onlyStatus(whole)
}

func (o *Object) setTrail(trail []version) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.trail = trail
}

// restartTrail is for when r's edit has become part of Saved. If a write was sent for that, its reply ends the trail.
func (o *Object) restartTrail(r replay, sent bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if sent && len(o.trail) > 0 {
		r.edited = append(r.edited, o.trail[len(o.trail)-1])
	}
	o.trail = r.edited
}

// A replay is the unsaved edit of the status, on its way from one version to the next.
type replay struct {
	edit     patch.Edit // of the latest version, as the pass's Go type sees it
	conflict error      // the first
	edited   []version  // the versions so far, each with the edit made
}

// replayTrail returns the unsaved edit as it applies to the last version that the pass knows.
func (o *Object) replayTrail() (r replay, err error) {
	o.mu.Lock()
	trail := o.trail
	o.mu.Unlock()
	if r.edit, err = statusEdit(o.Saved, o.Working); err != nil {
		return r, err
	}
	r.conflict = o.conflict
	for _, v := range trail {
		if stored := v.load(); stored != nil {
			r.advance(stored, v.own)
		}
	}
	return r, nil
}

// onto makes the edit on stored, in which any further change is another writer's.
func (r *replay) onto(stored patch.Object) patch.Object { return r.advance(stored, false) }

// advance moves on to the next version, and returns it with the edit made.
func (r *replay) advance(stored patch.Object, own bool) patch.Object {
	merged, conflict := r.edit.Merge(stored)
	if conflict != nil && own {
		merged = r.edit.Apply(stored)
	} else if r.conflict == nil {
		r.conflict = conflict
	}
	if reflect.DeepEqual(stored, r.edit.Before) {
		return merged
	}
	before, err := r.edit.View(stored)
	after, err2 := r.edit.View(merged)
	if before, after = onlyStatus(before), onlyStatus(after); err == nil && err2 == nil && !reflect.DeepEqual(before, r.edit.Before) {
		r.edit.Before, r.edit.After = before, after
		r.edited = append(slices.Clip(r.edited), version{own, func() patch.Object { return after }})
	}
	return merged
}

// statusEdit returns the edit that turned before's status into after's.
func statusEdit(before, after object.Object) (edit patch.Edit, err error) {
	edit.Type = patch.TypeOf(after)
	if edit.Before, err = statusContent(before); err == nil {
		edit.After, err = statusContent(after)
	}
	return edit, err
}

// statusContent returns obj as decoded JSON, without any field but the status.
func statusContent(obj object.Object) (patch.Object, error) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return patch.Copy(onlyStatus(u.Object)), nil
	}
	lean := patch.ShallowCopy(obj)
	lean.SetManagedFields(nil) // which are slow to convert
	whole, err := patch.Content(lean)
	return onlyStatus(whole), err
}

func onlyStatus(whole patch.Object) patch.Object {
	if fields := whole["status"]; fields != nil {
		return patch.Object{"status": fields}
	}
	return patch.Object{}
}
