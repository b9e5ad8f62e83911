package intent

import (
	"maps"
	"slices"
	"strings"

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
	free := freeItems{keys: keys}
	for _, part := range f.parts {
		if part.want == nil && (!f.mine || slices.ContainsFunc(itemHolders[f.id(part.live)], func(h holder) bool { return h.role == ours })) {
			free.parts = append(free.parts, part)
		}
	}
	for _, rank := range rest {
		part := free.completing(want[rank])
		if part == nil {
			part = &Field{position: f.item(want[rank]), parent: f}
			f.parts = append(f.parts, part)
		}
		part.want, part.rank = want[rank], rank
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

// freeItems are the live items of a list that an item of the intent may yet turn out to be.
type freeItems struct {
	keys  listKeys
	parts []*Field
	index map[string]map[string][]*Field // by the keys that an item spells out, and then by their values
}

// completing returns the first that could be want, with defaults for the keys that it lacks, or nil.
func (x *freeItems) completing(want any) *Field {
	if !x.keys.completes(want, want) {
		return nil
	}
	fields, _ := want.(patch.Object)
	spelled := slices.DeleteFunc(slices.Clone(x.keys), func(name string) bool { _, ok := fields[name]; return !ok })
	names := strings.Join(spelled, ",")
	if x.index[names] == nil {
		byID := map[string][]*Field{}
		for _, part := range x.parts {
			id := spelled.values(part.live)
			byID[id] = append(byID[id], part)
		}
		if x.index == nil {
			x.index = map[string]map[string][]*Field{}
		}
		x.index[names] = byID
	}
	for _, part := range x.index[names][spelled.values(want)] {
		if part.want == nil && x.keys.completes(want, part.live) {
			return part
		}
	}
	return nil
}

// walk visits f, and the parts of each field for which visit returns true.
func (f *Field) walk(visit func(*Field) bool) {
	if visit(f) {
		for _, part := range f.parts {
			part.walk(visit)
		}
	}
}

// walkBeside is walk with each field's value in another version, in which f's is there.
func (f *Field) walkBeside(there any, visit func(f *Field, there any) bool) {
	if !visit(f, there) {
		return
	}
	values, _ := there.(patch.Object)
	if items, ok := there.([]any); ok && f.id != nil {
		values = make(patch.Object, len(items))
		for _, item := range slices.Backward(items) {
			values[f.id(item)] = item
		}
	}
	for _, part := range f.parts {
		name := part.name
		if f.id != nil {
			name = f.id(part.live)
		}
		part.walkBeside(values[name], visit)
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
