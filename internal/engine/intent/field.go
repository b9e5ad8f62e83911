package intent

import (
	"maps"
	"slices"

	"github.com/settle-k8s/settle/internal/patch"
)

// A Field is one position in a child, with what the intent and the live object have there.
type Field struct {
	position
	parent *Field
	name   string // in its parent object; empty for a list item
	want   any    // nil if the intent does not set it
	live   any    // nil if it is absent

	// parts are an object's fields, or the items of a list that is merged by key, live ones
	// first and in their order. A scalar or an atomic value has none, and is whole.
	parts []*Field
	whole bool
	id    func(item any) string // of a list's items
	rank  int                   // of an item, among the intent's
	// shadow marks an item that repeats the key of one that the intent sets, and so overrides it.
	shadow bool

	mine    bool // the controller's apply holds it now
	once    bool // the controller has set it, or takes it over
	peer    bool // another controller sets it
	foreign bool // anybody else holds it, or a part of it
}

// Path names the field, without list indexes.
func (f *Field) Path() string { return f.path }

// Live returns the field's value in the live object.
func (f *Field) Live() any { return f.live }

// An aligner lays an intent and a live object side by side.
type aligner struct {
	stamped pathSet // by the controller
	peers   pathSet // by other controllers
}

// align works out whose f is, and its parts. inWhole says that the controller holds an object around it whole.
func (a aligner) align(f *Field, holders []holder, inWhole bool) *Field {
	f.mine, f.once, f.peer = inWhole, a.stamped[f.hash], a.peers[f.hash]
	for _, h := range holders {
		f.mine, f.once = f.mine || h.role == ours, f.once || h.role == ours || h.role == former
		f.peer, f.foreign = f.peer || h.role == peer, f.foreign || h.role == foreign
	}
	liveFields, liveIsObject := f.live.(patch.Object)
	wantFields, wantIsObject := f.want.(patch.Object)
	liveItems, liveIsList := f.live.([]any)
	wantItems, wantIsList := f.want.([]any)
	// Applying {} or [] is recorded like an atomic value, so our own entry does not prove one.
	atomic := isWhole(holders) && !isEmpty(f.live)
	switch {
	case liveIsObject && (wantIsObject || f.want == nil) && (!atomic || f.mine):
		a.alignFields(f, wantFields, liveFields, holders, inWhole || atomic)
	case liveIsList && (wantIsList || f.want == nil) && (!atomic || f.mine && wantIsList && len(wantItems) == 0 && !f.foreign):
		a.alignItems(f, wantItems, liveItems, holders)
	default:
		f.whole = true
	}
	return f
}

func (a aligner) alignFields(f *Field, want, live patch.Object, holders []holder, inWhole bool) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(live))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		part := &Field{position: f.field(name), parent: f, name: name, want: want[name], live: live[name]}
		f.parts = append(f.parts, a.align(part, descend(holders, name), inWhole))
	}
}

func (a aligner) alignItems(f *Field, want, live []any, holders []holder) {
	keys, known := keysOf(holders)
	switch {
	case known || f.path == "metadata.finalizers":
		f.id = keys.id
	case slices.ContainsFunc(slices.Concat(want, live), func(item any) bool { _, keyed := identify(item); return !keyed }):
		f.whole = true
		return
	default: // nobody holds an item, as after a reset of managedFields
		f.id = func(item any) string { id, _ := identify(item); return id }
	}
	byID := map[string]*Field{}
	for _, item := range live {
		part := &Field{position: f.item(item), parent: f, live: item}
		if id := f.id(item); byID[id] == nil {
			byID[id] = part
		}
		f.parts = append(f.parts, part)
	}
	// Items that spell out their keys go first, or one that leaves a key to its default could take their place.
	var rest []int
	for rank, item := range want {
		if part := byID[f.id(item)]; part != nil && part.want == nil {
			part.want, part.rank = item, rank
		} else {
			rest = append(rest, rank)
		}
	}
	itemHolders := keys.byItem(holders)
	for _, rank := range rest {
		at := -1
		if keys.completes(want[rank], want[rank]) {
			at = slices.IndexFunc(f.parts, func(part *Field) bool {
				held := slices.ContainsFunc(itemHolders[f.id(part.live)], func(h holder) bool { return h.role == ours })
				return part.want == nil && (held || !f.mine) && keys.completes(want[rank], part.live)
			})
		}
		if at < 0 {
			at, f.parts = len(f.parts), append(f.parts, &Field{position: f.item(want[rank]), parent: f})
		}
		f.parts[at].want, f.parts[at].rank = want[rank], rank
	}
	for _, part := range f.parts {
		item := part.live
		if item == nil {
			item = part.want
		}
		id := f.id(item)
		part.shadow = part.want == nil && byID[id] != nil && byID[id] != part && byID[id].want != nil
		a.align(part, itemHolders[id], false)
	}
}

// walk visits f, and the parts of each field for which visit returns true.
func (f *Field) walk(visit func(*Field) bool) {
	if visit(f) {
		for _, part := range f.parts {
			part.walk(visit)
		}
	}
}

// In returns the field's value in content, another version of the object, or nil if it is absent there.
func (f *Field) In(content patch.Object) any {
	if f.parent == nil {
		return content
	}
	switch parent := f.parent.In(content).(type) {
	case patch.Object:
		return parent[f.name]
	case []any:
		if f.parent.id == nil {
			return nil
		}
		id := f.parent.id(f.live)
		if at := slices.IndexFunc(parent, func(item any) bool { return f.parent.id(item) == id }); at >= 0 {
			return parent[at]
		}
	}
	return nil
}

// An Edit gives fields a value other than the intent's or the live one. Nil removes a field.
type Edit map[*Field]any

// render returns the live value with the intent's merged in, and edit made.
func (f *Field) render(edit Edit) any {
	if value, edited := edit[f]; edited {
		return value
	}
	var value any
	switch {
	case f.shadow:
		return nil
	case f.whole && f.want != nil:
		return f.want
	case f.whole:
		return f.live
	case f.id != nil:
		value = f.renderItems(edit)
	default:
		fields := patch.Object{}
		for _, part := range f.parts {
			put(&fields, part.name, part.render(edit))
		}
		value = fields
	}
	if f.want == nil && isEmpty(value) && !isEmpty(f.live) {
		return nil
	}
	return value
}

// renderItems puts the intent's items in its order. Those of others keep their places.
func (f *Field) renderItems(edit Edit) []any {
	ordered := slices.DeleteFunc(slices.Clone(f.parts), func(part *Field) bool { return part.want == nil })
	slices.SortFunc(ordered, func(a, b *Field) int { return a.rank - b.rank })
	items := []any{}
	for _, part := range f.parts {
		if part.want != nil {
			part, ordered = ordered[0], ordered[1:]
		}
		if item := part.render(edit); item != nil {
			items = append(items, item)
		}
	}
	return items
}

// InSpec reports whether the field is part of the object's spec.
func (f *Field) InSpec() bool { return isWithin(f.path, "spec") }

// OwnPart returns the part of the live value that the controller has set.
func (f *Field) OwnPart() any {
	edit := Edit{}
	f.walk(func(part *Field) bool {
		if !part.once {
			edit[part] = nil
		}
		return part.once
	})
	return f.render(edit)
}
