package store

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// In a story, each line is an action and, after "=>", the changes that it must cause. An object is
// NAME:UID@VERSION, with =TEXT if its content matters. A change is +NEW, -OLD or OLD>NEW, with a star
// if it is part of the first list. Stories start after an empty list at version 10, unless they say "fresh".
var stories = map[string]string{
	"the watch applies events in order, and each once": `
		put a:1@11       => +a:1@11
		put a:1@11
		put a:1@12       => a:1@11>a:1@12
		remove a:1@13    => -a:1@12
		remove a:1@13
		put a:1@12
		put a:2@14       => +a:2@14
		remove a:1@13
		version 14`,
	"versions compare as numbers, and bookmarks only advance": `
		put a:1@99       => +a:1@99
		put a:1@100      => a:1@99>a:1@100
		bookmark 1000
		bookmark 999
		version 1000`,
	"a write shows at once, and the watch catches up in silence": `
		saw a:1@13       => +a:1@13
		version 10
		put a:1@11
		put a:1@13
		put a:1@14       => a:1@13>a:1@14`,
	"a skip removes what the watch has yet to see go, and spares what is newer": `
		put a:1@11       => +a:1@11
		put b:2@12       => +b:2@12
		saw c:3@21       => +c:3@21
		skip-to a@20     => -b:2@12
		put d:4@15
		version 20`,
	"a late reply does not undo what the watch reported": `
		put a:1@11       => +a:1@11
		remove a:1@12    => -a:1@11
		saw a:1@11
		put b:2@13       => +b:2@13
		absent b@12`,
	"the end of a predecessor does not take its successor": `
		put a:1@11       => +a:1@11
		saw a:2@13       => a:1@11>a:2@13
		remove a:1@12
		deleted a:1
		put a:2@13`,
	"absence holds until something newer": `
		put a:1@11       => +a:1@11
		absent a@14      => -a:1@11
		absent a@12
		put a:1@13
		saw a:1@13
		remove a:1@14
		put a:1@15       => +a:1@15`,
	"a deleted UID stays out, even if it leaves and enters the selector on its way": `
		put a:1@11       => +a:1@11
		deleted a:1      => -a:1@11
		put a:1@12
		remove a:1@13
		put a:1@14
		saw a:1@15
		remove a:1@16
		put a:2@17       => +a:2@17`,
	"a deletion keeps out older holders of the name": `
		saw a:2@13       => +a:2@13
		deleted a:2      => -a:2@13
		put a:1@11
		remove a:1@12
		put a:2@13`,
	"a late reply about a deleted object still ends its predecessor": `
		put a:1@11       => +a:1@11
		deleted a:2
		saw a:2@14       => -a:1@11
		put a:1@12`,
	"an object may be deleted before the watch has mentioned it": `
		deleted a:1
		put a:1@11`,
	"only the first list is initial, also after a false start": `
		fresh
		begin
		item a:1@3       => +a:1@3*
		item b:2@4       => +b:2@4*
		version
		begin
		item a:1@3
		commit 9         => -b:2@4*
		version 9
		begin
		item a:1@3
		item c:3@11      => +c:3@11
		commit 11`,
	"a relist reports only the differences": `
		put a:1@11       => +a:1@11
		put b:2@12       => +b:2@12
		put c:3@13       => +c:3@13
		begin
		json-item a:1@11
		item b:4@15      => b:2@12>b:4@15
		commit 20        => -c:3@13`,
	"what is learned during a list overrides it if it is newer": `
		put c:3@11       => +c:3@11
		put d:4@12       => +d:4@12
		begin
		saw a:1@21       => +a:1@21
		saw b:2@22       => +b:2@22
		deleted c:3      => -c:3@11
		absent d@23      => -d:4@12
		saw e:5@14       => +e:5@14
		saw f:6@15       => +f:6@15
		item a:1@13
		item c:3@16
		item d:4@12
		item e:5@17      => e:5@14>e:5@17
		commit 20        => -f:6@15
		put d:4@21
		put c:3@24`,
	"after a restore, a list overrides all that came before it": `
		put a:1@11=old   => +a:1@11
		put b:2@50       => +b:2@50
		saw c:3@60       => +c:3@60
		absent d@70
		deleted e:5
		begin
		item a:1@11=new  => a:1@11>a:1@11
		item b:2@5       => b:2@50>b:2@5
		item d:4@6       => +d:4@6
		item e:5@7       => +e:5@7
		commit 12        => -c:3@60
		version 12
		put d:4@13       => d:4@6>d:4@13
		put e:5@14       => e:5@7>e:5@14`,
	"writes made during the list after a restore are not lost": `
		put a:1@50       => +a:1@50
		put b:2@51       => +b:2@51
		begin
		saw a:1@14
		saw a:1@13
		deleted b:2      => -b:2@51
		item a:1@5       => a:1@50>a:1@5
		item b:2@6
		commit 12        => a:1@5>a:1@14
		put b:3@15       => +b:3@15`,
	"without decimal versions, the latest arrival wins": `
		put a:1@y        => +a:1@y
		put a:1@y
		saw a:1@x        => a:1@y>a:1@x
		absent a@w       => -a:1@x
		put a:1@v        => +a:1@v
		remove a:1@u     => -a:1@v
		version u`,
}

func TestOrderingStories(t *testing.T) {
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			var changes []string
			config := configMaps()
			config.Observe = func(c Change) { changes = append(changes, describe(c)) }
			stage := stage{t: t, store: New(config)}
			story, fresh := strings.CutPrefix(strings.TrimSpace(story), "fresh\n")
			if !fresh {
				stage.store.BeginList().Commit("10")
			}
			for line := range strings.Lines(story) {
				action, want, _ := strings.Cut(line, "=>")
				changes = nil
				stage.act(strings.TrimSpace(action))
				if got, want := strings.Join(changes, " "), strings.TrimSpace(want); got != want {
					t.Fatalf("%s: changes are %q, want %q", strings.TrimSpace(action), got, want)
				}
			}
		})
	}
}

type stage struct {
	t       *testing.T
	store   *Store
	listing *Listing
}

func (s *stage) act(action string) {
	verb, argument, _ := strings.Cut(action, " ")
	rest, text, _ := strings.Cut(argument, "=")
	rest, version, _ := strings.Cut(rest, "@")
	name, uid, _ := strings.Cut(rest, ":")
	cm := configMap(name, uid, version, text)
	object := encode(s.t, wire.Protobuf, cm)
	switch verb {
	case "put":
		must(s.t, s.store.Put(object))
	case "remove":
		must(s.t, s.store.Remove(object))
	case "bookmark":
		s.store.Bookmark(argument)
	case "skip-to":
		s.store.SkipTo(version, sets.New(keyOf(name)))
	case "saw":
		must(s.t, s.store.Saw(object))
	case "absent":
		s.store.SawAbsent(keyOf(name), version)
	case "deleted":
		s.store.SawDeleted(keyOf(name), types.UID(uid))
	case "begin":
		s.listing = s.store.BeginList()
	case "item":
		must(s.t, s.listing.Put(object))
	case "json-item":
		must(s.t, s.listing.Put(encode(s.t, wire.JSON, cm)))
	case "commit":
		s.listing.Commit(argument)
	case "version":
		if got := s.store.Version(); got != argument {
			s.t.Fatalf("the version is %q, want %q", got, argument)
		}
	default:
		s.t.Fatalf("unknown action %q", action)
	}
}

func describe(c Change) (text string) {
	object := func(e *Entry) string { return fmt.Sprintf("%s:%s@%s", e.Key().Name, e.UID(), e.ResourceVersion()) }
	switch {
	case c.Old == nil:
		text = "+" + object(c.New)
	case c.New == nil:
		text = "-" + object(c.Old)
	default:
		text = object(c.Old) + ">" + object(c.New)
	}
	if c.Initial {
		text += "*"
	}
	return text
}

func TestASupersededListingHasNoEffect(t *testing.T) {
	s := New(configMaps())
	old, current := s.BeginList(), s.BeginList()
	must(t, current.Put(encode(t, wire.JSON, configMap("a", "1", "5", ""))))
	must(t, old.Put(encode(t, wire.JSON, configMap("b", "2", "3", ""))))
	old.Commit("4")
	if s.Stats().Objects != 1 || s.Version() != "" {
		t.Errorf("%d objects at version %q, want 1 and no version", s.Stats().Objects, s.Version())
	}
}

func TestAbsencesDoNotLeak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(configMaps())
		s.BeginList().Commit("1")
		// One deletion a second, each reported by the watch before its own reply comes, and no bookmarks.
		for i := 2; i < 3600; i++ {
			id := strconv.Itoa(i)
			s.SawAbsent(keyOf("absent-"+id), id)
			must(t, s.Remove(encode(t, wire.Protobuf, configMap(id, id, id, ""))))
			s.SawDeleted(keyOf(id), types.UID(id))
			time.Sleep(time.Second)
		}
		if held := len(s.absences.floors) + len(s.absences.tombstones); held > 1500 {
			t.Errorf("%d absences are held after an hour", held)
		}
		for range 10 {
			time.Sleep(time.Minute)
			s.Bookmark("3600")
		}
		if held := len(s.absences.floors) + len(s.absences.tombstones); held != 0 {
			t.Errorf("%d absences are held after ten quiet minutes", held)
		}
	})
}

func TestATombstoneOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(configMaps())
		s.BeginList().Commit("1")
		s.SawDeleted(keyOf("a"), "1")
		time.Sleep(time.Hour)
		s.Bookmark("2")
		must(t, s.Put(encode(t, wire.Protobuf, configMap("a", "1", "3", ""))))
		if e, _ := s.Get(keyOf("a")); e != nil {
			t.Error("a deleted object came back")
		}
	})
}
