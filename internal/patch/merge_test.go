package patch

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// randomItem draws from few values, so that repeated names and equal items are common.
func randomItem(r *rand.Rand, depth int) Object {
	object := Object{}
	for _, field := range []string{"name", "type", "status", "a", "b", "x"} {
		switch {
		case r.IntN(3) > 0:
		case len(field) > 1:
			object[field] = fmt.Sprint("v", r.IntN(3))
		default:
			object[field] = int64(r.IntN(3))
		}
	}
	if depth > 0 && r.IntN(3) == 0 {
		object["s"] = randomItem(r, depth-1)
	}
	if depth > 0 && r.IntN(3) == 0 {
		object["l"] = randomList(r, depth-1)
	}
	return object
}

func randomList(r *rand.Rand, depth int) []any {
	list := make([]any, r.IntN(6))
	for i := range list {
		list[i] = randomItem(r, depth)
	}
	return list
}

func randomSample(r *rand.Rand) Object {
	return Object{"l": randomList(r, 2), "zero": randomItem(r, 1), "pointer": randomItem(r, 1), "entries": Object{"k": randomItem(r, 1)}}
}

// mutate returns a copy of value with random removals, changes, insertions and moves.
func mutate(r *rand.Rand, value any) any {
	switch value := value.(type) {
	case Object:
		result := Object{}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if r.IntN(12) > 0 {
				result[name] = mutate(r, value[name])
			}
		}
		return result
	case []any:
		result := []any{}
		for _, item := range value {
			if r.IntN(8) == 0 {
				result = append(result, randomItem(r, 1))
			}
			if r.IntN(8) > 0 {
				result = append(result, mutate(r, item))
			}
		}
		if r.IntN(6) == 0 {
			r.Shuffle(len(result), reflect.Swapper(result))
		}
		return result
	case int64:
		return value + int64(r.IntN(8)/7)
	}
	return value
}

// However items are paired, the Go type must read back exactly what the edit made.
func TestAnyEditReadsBackAsItWasMade(t *testing.T) {
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 0))
		stored := randomSample(r)
		original := Copy(stored)
		e := editOf(t, stored, mutate(r, stored).(Object))
		merged, conflict := e.Merge(stored)
		reread := editOf(t, merged, e.After)
		reread = editOf(t, reread.Before, reread.After) // a struct that held only an empty list is omitted the second time
		if conflict != nil || !reflect.DeepEqual(reread.Before, reread.After) {
			t.Fatalf("seed %d: got %v, want %v (conflict %v)", seed, reread.Before, reread.After, conflict)
		}
		if !reflect.DeepEqual(merged, e.Apply(stored)) {
			t.Fatalf("seed %d: Apply and Merge differ", seed)
		}

		theirs := mutate(r, stored).(Object)
		if got, conflict := editOf(t, stored, stored).Merge(theirs); conflict != nil || !reflect.DeepEqual(got, theirs) {
			t.Fatalf("seed %d: no edit changed %v into %v (conflict %v)", seed, theirs, got, conflict)
		}
		if again, conflict := e.Merge(merged); conflict != nil || !reflect.DeepEqual(again, merged) {
			t.Fatalf("seed %d: merging twice changed %v into %v (conflict %v)", seed, merged, again, conflict)
		}
		_, _ = e.Merge(theirs) // it may conflict, but must not change its arguments
		if !reflect.DeepEqual(stored, original) {
			t.Fatalf("seed %d: the stored object was changed", seed)
		}
	}
}

// A numbered item is told apart by its field a, which nothing says is a key, and has x = a.
func numbered(id, state int, named bool) Object {
	object := Object{"a": int64(id), "b": int64(state), "x": int64(id)}
	if named {
		object["name"] = fmt.Sprint("n", id)
	}
	return object
}

// Two writers keep, change, remove and add items. The expected list follows from the items' numbers.
func TestTwoWritersOfAListLoseNothing(t *testing.T) {
	const removed, kept = 0, 1
	merges, conflicts := 0, 0
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 1))
		named, overlap := seed%2 == 0, seed%3 == 0
		var read []any
		var lists [2][]any
		want, clashes := map[int64]any{}, false
		for id := 1; id <= r.IntN(30); id++ {
			read = append(read, numbered(id, kept, named))
			states := [2]int{kept, kept}
			states[r.IntN(2)] = []int{removed, kept, 100 + id}[r.IntN(3)]
			if overlap && r.IntN(5) == 0 {
				states = [2]int{[]int{removed, 100 + id}[r.IntN(2)], 200 + id}
				clashes = true
			}
			for writer, state := range states {
				if state != removed {
					lists[writer] = append(lists[writer], numbered(id, state, named))
				}
			}
			if state := states[0] * states[1]; state != removed {
				want[int64(id)] = numbered(id, state, named)
			}
		}
		for writer := range lists {
			added := numbered(1000+writer, 7, true)
			if writer == 0 {
				delete(added, "x")
			} else if !named {
				delete(added, "name")
			}
			lists[writer], want[int64(1000+writer)] = slices.Insert(lists[writer], r.IntN(len(lists[writer])+1), any(added)), added
		}
		if shuffled := lists[r.IntN(2)]; r.IntN(2) == 0 {
			r.Shuffle(len(shuffled), reflect.Swapper(shuffled))
		}

		merged, conflict := editOf(t, Object{"l": read}, Object{"l": lists[0]}).Merge(Object{"l": lists[1]})
		if clashes {
			if conflicts++; conflict == nil {
				t.Fatalf("seed %d: both changed one item, and there was no conflict", seed)
			}
			continue
		}
		if conflict != nil { // only if a new item of ours stands where one of theirs did, and may be an edit of it
			if named {
				t.Fatalf("seed %d: %v", seed, conflict)
			}
			continue
		}
		merges++
		got := map[int64]any{}
		for _, item := range merged["l"].([]any) {
			item := maps.Clone(item.(Object))
			if item["a"] == int64(1000) { // in the place of a removed item, it looks like an edit of that
				delete(item, "x")
			}
			got[item["a"].(int64)] = item
		}
		if len(merged["l"].([]any)) != len(want) || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, merged["l"], want)
		}
	}
	if merges < 1300 || conflicts < 300 {
		t.Errorf("only %d merges and %d conflicts", merges, conflicts)
	}
}

// grid returns an edit that changes every item of a list and shuffles it, while another
// writer adds one. No single field tells the items apart.
func grid(t testing.TB, size int) (e Edit, stored Object, want []any) {
	var read []any
	for i := range size {
		cell := func(state int) Object {
			return Object{"a": int64(1 + i/10), "b": int64(1 + i%10), "c": int64(1 + state%2), "x": int64(i)}
		}
		read, want = append(read, cell(i)), append(want, cell(i+1))
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(size, reflect.Swapper(want))
	theirs := Object{"status": "theirs"}
	return editOf(t, Object{"l": read}, Object{"l": want}), Object{"l": append(read, theirs)}, append(want, theirs)
}

func TestMergeFollowsEveryItemOfALongListAtLinearCost(t *testing.T) {
	allocations := map[int]float64{}
	for _, size := range []int{50, 500, 5000} {
		e, stored, want := grid(t, size)
		allocations[size] = testing.AllocsPerRun(1, func() {
			if got, conflict := e.Merge(stored); conflict != nil || !reflect.DeepEqual(got["l"], want) {
				t.Errorf("of %d items, one has lost its unknown field or gained another's (conflict %v)", size, conflict)
			}
		})
	}
	if allocations[500] > 11*allocations[50] || allocations[5000] > 11*allocations[500] {
		t.Errorf("allocations by size: %v", allocations)
	}
}

func BenchmarkMerge(b *testing.B) {
	for _, size := range []int{50, 500, 5000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			e, stored, _ := grid(b, size)
			for b.Loop() {
				_, _ = e.Merge(stored)
			}
		})
	}
}
