package intent

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/patch"
)

// History is what is known of a child beyond its intent and its content.
type History struct {
	Manager
	Entries   []metav1.ManagedFieldsEntry // the child's managedFields
	Stamps    map[string]owner.Stamp      // those on the child, by controller
	Former    []string                    // the field managers whose fields are yet to be taken over
	HasStatus bool                        // the status is a subresource, and so is not compared
	Replicas  string                      // the path of the replica count, if the kind can be scaled
}

// A Comparison is an intent beside a live object.
type Comparison struct {
	History
	intent *Intent
	live   *unstructured.Unstructured
	root   *Field

	// Differs are the fields that do not hold what the intent says.
	Differs []*Field
	// Drifted says that somebody else is known to have caused one of those differences.
	// Otherwise they may all be the server's own spelling, or admission's doing.
	Drifted bool
	// Unwanted are the fields to remove: those that the controller has set and no
	// longer sets, and what others added where the intent is exact.
	Unwanted []*Field
	// Partial are the objects that the controller has set and no longer sets, and in which others hold
	// fields. Those may be additions, or defaults, which belong to whoever creates or updates the child.
	Partial []*Field
	// Disown says that managedFields must change before an apply, which would otherwise
	// remove a field that is to stay, or leave a former manager in place.
	Disown bool
}

// Compare lays in beside live. It first has in assert each plain bool that has gone
// from true to false, which is omitted like an unset one, and might default to true.
func Compare(in *Intent, live *unstructured.Unstructured, h History) *Comparison {
	c := &Comparison{History: h, intent: in, live: live}
	a, holders := aligner{stamped: parsePaths(h.Stamps[h.Controller].Fields), peers: pathSet{}}, h.holders(c.Entries, h.Former)
	for controller, stamp := range h.Stamps {
		if controller != h.Controller {
			maps.Copy(a.peers, parsePaths(stamp.Fields))
		}
	}
	align := func() {
		c.root = a.align(&Field{want: c.content(in.Object), live: c.content(live.Object)}, holders, false)
	}
	if align(); in.zeros != nil {
		set := maps.Clone(a.stamped)
		c.root.walk(func(f *Field) bool { set[f.hash] = set[f.hash] || f.once && f.mine; return true })
		if in.keepFalse(set) {
			align()
		}
	}
	c.Disown = slices.ContainsFunc(holders, func(h holder) bool { return h.role == former })
	c.root.walk(c.inspect)
	return c
}

func (c *Comparison) content(object patch.Object) patch.Object {
	content := settable(object)
	if c.HasStatus {
		delete(content, "status")
	}
	return content
}

// inspect files f as it deserves, and reports whether its parts need a look of their own.
func (c *Comparison) inspect(f *Field) (descend bool) {
	switch {
	case f.shadow:
		c.differs(f, true)
	case f.want != nil:
		c.inspectWanted(f)
		return true
	case f.live == nil, isTie(f):
	case f.path == c.Replicas && f.once: // an autoscaler is about to take over, and must find the Pods there
		c.Disown = c.Disown || f.mine
	case f.peer, isContainer(f):
		return true
	case f.once && (f.whole || f.name == "" || !f.holdsOthers(c.Applied())), c.intent.isExact(f.path) && c.isAddition(f):
		c.Unwanted = append(c.Unwanted, f)
		if alias := f.alias(); alias != nil && alias.want == nil && !alias.once {
			c.Unwanted = append(c.Unwanted, alias)
		}
	case f.once && f.id == nil:
		c.Partial = append(c.Partial, f)
		return true
	default:
		return true
	}
	return false
}

func (c *Comparison) inspectWanted(f *Field) {
	_, wantsList := f.want.([]any)
	switch {
	case f.id != nil:
		present := slices.DeleteFunc(slices.Clone(f.parts), func(part *Field) bool { return part.want == nil || part.live == nil })
		// Items that nobody holds may be a default, or may be in an atomic list that should be empty.
		unclaimed := isEmpty(f.want) && len(f.parts) > 0 && !f.parts[0].foreign && !f.parts[0].peer
		if unclaimed || !slices.IsSortedFunc(present, func(a, b *Field) int { return a.rank - b.rank }) {
			c.differs(f, false)
		}
	case !f.whole, reflect.DeepEqual(f.want, f.live), wantsList && isEmpty(f.want) && isEmpty(f.live):
	case f.mine && c.holds(f.want, f.live):
	default:
		c.differs(f, !f.mine && (f.foreign || !isZero(f.want)))
	}
}

func (c *Comparison) differs(f *Field, drifted bool) {
	c.Differs, c.Drifted = append(c.Differs, f), c.Drifted || drifted
}

// holds reports whether live is want as the server stores it: with defaults, without zeros, and with canonical quantities.
func (c *Comparison) holds(want, live any) bool {
	switch want := want.(type) {
	case patch.Object:
		fields, _ := live.(patch.Object)
		for name, value := range want {
			if !c.holds(value, fields[name]) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(want, items, c.holds)
	}
	if want == live || live == nil {
		return want == live || isZero(want)
	}
	wanted, err := resource.ParseQuantity(fmt.Sprint(want))
	return err == nil && wanted.String() == live && !isSecret(c.live.GroupVersionKind().GroupKind())
}

// isZero reports whether value holds nothing that a Go type would not omit.
func isZero(value any) bool {
	if fields, ok := value.(patch.Object); ok {
		return !slices.ContainsFunc(slices.Collect(maps.Values(fields)), func(inner any) bool { return !isZero(inner) })
	}
	return isEmpty(value) || reflect.ValueOf(value).IsZero()
}

// isTie reports whether f is a stamp, a marker or a finalizer of the runtime's, which are not the intent's to remove.
func isTie(f *Field) bool {
	if finalizer, ok := f.live.(string); ok && f.path == "metadata.finalizers" {
		return strings.HasPrefix(finalizer, owner.OncePrefix)
	}
	return strings.HasPrefix(f.path, "metadata.") && (isStampKey(f.name) || owner.IsReserved(f.name) && (!f.once || f.peer))
}

// isContainer reports whether f only groups its parts, so that each stays or goes by itself.
func isContainer(f *Field) bool {
	return !f.whole && (f.id != nil && !f.once || f.parent.parent == nil || slices.Contains([]string{"metadata", "labels", "annotations", "finalizers", "ownerReferences"}, f.name))
}

// holdsOthers reports whether somebody else may have added a part to f. Unless managedFields is tracked, any part may be theirs.
func (f *Field) holdsOthers(tracked bool) bool {
	return slices.ContainsFunc(f.parts, func(part *Field) bool {
		return !part.once && (part.foreign || part.name == "" || !tracked) || part.once && part.name != "" && part.holdsOthers(tracked)
	})
}

// isAddition tells what somebody added from a default, which nobody holds.
// A Secret's stringData also adds keys that nobody holds.
func (c *Comparison) isAddition(f *Field) bool {
	return f.foreign || f.name == "" || f.parent.path == "data" || !c.Applied()
}

// alias returns the sibling from which the server would fill f in again.
func (f *Field) alias() *Field {
	for _, pair := range [][]string{{"serviceAccountName", "serviceAccount"}, {"clusterIP", "clusterIPs"}, {"dataSource", "dataSourceRef"}} {
		if at := slices.Index(pair, f.name); at >= 0 && f.parent.name == "spec" {
			for _, sibling := range f.parent.parts {
				if sibling.name == pair[1-at] {
					return sibling
				}
			}
		}
	}
	return nil
}

// Fingerprint identifies the differences that remain, and is zero if there are none.
// It depends on a Secret's values, so it must not be stored in the cluster.
func (c *Comparison) Fingerprint() uint64 {
	if len(c.Differs)+len(c.Unwanted) == 0 && c.Applied() {
		return 0
	}
	digest := xxhash.New()
	for _, f := range slices.Concat(c.Differs, c.Unwanted) {
		_ = json.NewEncoder(digest).Encode([]any{f.hash, f.want, f.live}) // they were decoded from JSON
	}
	return digest.Sum64()
}

// Applied reports whether managedFields shows the controller's apply.
func (c *Comparison) Applied() bool { return slices.ContainsFunc(c.Entries, c.applied) }

func (c *Comparison) unwanted() map[*Field]bool {
	unwanted := map[*Field]bool{}
	for _, f := range c.Unwanted {
		unwanted[f] = true
	}
	return unwanted
}

// Lingers reports whether other, another version of the object, still has an unwanted field.
func (c *Comparison) Lingers(other patch.Object) (lingers bool) {
	unwanted := c.unwanted()
	c.root.walkBeside(other, func(f *Field, there any) bool {
		lingers = lingers || unwanted[f] && there != nil
		return there != nil && !lingers
	})
	return lingers
}

// Loses reports whether other, another version of the object, lacks a field that is to stay.
// An apply removes an object or a map whole once no manager holds any of it.
func (c *Comparison) Loses(other patch.Object) (lost bool) {
	unwanted := c.unwanted()
	c.root.walkBeside(other, func(f *Field, there any) bool {
		stays := !unwanted[f] && f.live != nil
		lost = lost || stays && f.want == nil && !f.once && !f.shadow && len(f.parts) == 0 && !isEmpty(f.live) && there == nil
		return stays && !lost
	})
	return lost
}

// Same reports whether other, another version of the object, has the content of the live one.
func (c *Comparison) Same(other patch.Object) bool {
	return reflect.DeepEqual(c.content(other), c.root.live)
}

// Patch returns the merge patch that makes the whole change at once: it sets the intent's
// fields, removes the unwanted ones, and then makes edit. It also gives up what the
// controller and its former managers hold, so that the apply which follows removes nothing.
func (c *Comparison) Patch(edit Edit) patch.Object {
	all := Edit{}
	for _, f := range c.Unwanted {
		all[f] = nil
	}
	maps.Copy(all, edit)
	desired, _ := c.root.render(all).(patch.Object)
	changes := patch.Object{}
	maps.Copy(changes, patch.Diff(c.root.live.(patch.Object), desired))
	metadata, _ := changes["metadata"].(patch.Object)
	put(&metadata, "managedFields", c.remainingEntries())
	changes["metadata"] = metadata
	return changes
}

func (c *Comparison) remainingEntries() []metav1.ManagedFieldsEntry {
	entries := slices.DeleteFunc(slices.Clone(c.Entries), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && (entry.Manager == c.FieldManager || slices.Contains(c.Former, entry.Manager))
	})
	// Without any entry the server stops tracking, and at the next apply gives every field to a stranger.
	fields := metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:` + owner.HashPrefix + c.Controller + `":{}}}}`)
	return append(entries, metav1.ManagedFieldsEntry{
		Manager: c.FieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: c.live.GetAPIVersion(), FieldsType: "FieldsV1", FieldsV1: fields,
	})
}
