package test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// A routeWrite stores what change does to the spec or the status of a pass's own object.
type routeWrite struct {
	field string
	write func(ctx context.Context, p *settle.Pass, r *Route, change func(*RouteFields)) error
}

func routeWrites() map[string]routeWrite {
	return map[string]routeWrite{
		"status save": {"status", func(_ context.Context, _ *settle.Pass, r *Route, change func(*RouteFields)) error {
			change(&r.Status)
			return nil
		}},
		"Checkpoint": {"status", func(ctx context.Context, p *settle.Pass, r *Route, change func(*RouteFields)) error {
			change(&r.Status)
			return p.Checkpoint(ctx)
		}},
		"status save after another write": {"status", func(ctx context.Context, p *settle.Pass, r *Route, change func(*RouteFields)) error {
			change(&r.Status)
			return p.Edit(ctx, r, func() error { r.Labels = map[string]string{"a": "b"}; return nil })
		}},
		"Update of status": {"status", func(ctx context.Context, p *settle.Pass, r *Route, change func(*RouteFields)) error {
			change(&r.Status)
			return p.Update(ctx, r, settle.Subresource(r, "status"))
		}},
		"Update": {"spec", func(ctx context.Context, p *settle.Pass, r *Route, change func(*RouteFields)) error {
			change(&r.Spec)
			return p.Update(ctx, r)
		}},
		"Edit": {"spec", func(ctx context.Context, p *settle.Pass, r *Route, change func(*RouteFields)) error {
			return p.Edit(ctx, r, func() error { change(&r.Spec); return nil })
		}},
	}
}

// expectWrite has a controller make one write, and checks what is then stored.
func (e *env) expectWrite(kind schema.GroupVersionKind, w routeWrite, change func(*RouteFields), want string) {
	e.Helper()
	var once sync.Once
	e.routes(kind, func(ctx context.Context, p *settle.Pass, r *Route) (err error) {
		once.Do(func() { err = w.write(ctx, p, r, change) })
		return err
	})
	e.firstReport(kind)
	e.OK(harness.Equal(w.field, e.storedJSON(kind, w.field), want))
}

func TestEveryWriteEncodesAsEncodingJSONDoes(t *testing.T) {
	t.Parallel()
	writes := routeWrites()
	writes["Apply"] = routeWrite{"spec", func(ctx context.Context, p *settle.Pass, r *Route, change func(*RouteFields)) error {
		applied := &Route{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name}}
		change(&applied.Spec)
		return p.Apply(ctx, applied)
	}}
	for name, w := range writes {
		t.Run(name, func(t *testing.T) {
			e := newBareEnv(t)
			e.storeJSON(widgetKind(), `{}`, `{}`)
			e.expectWrite(widgetKind(), w, func(f *RouteFields) { f.Address, f.Severity = net.ParseIP("192.0.2.1"), 2 },
				`{"address":"192.0.2.1","severity":"high"}`)
		})
	}
}

func TestEveryWriteKeepsFieldsThatTheGoTypeLacks(t *testing.T) {
	t.Parallel()
	const stored = `{"x":0,"default":{"port":1,"x":1},"parents":[{"controller":"a","port":1,"x":2},{"controller":"b","port":2,"x":3},{"controller":"c","port":3,"x":4}]}`
	for name, w := range routeWrites() {
		t.Run(name, func(t *testing.T) {
			e := newBareEnv(t)
			e.storeJSON(widgetKind(), stored, stored)
			e.expectWrite(widgetKind(), w, func(f *RouteFields) {
				f.Default, f.Parents = Parent{}, []Parent{{"c", 30}, {"b", 2}, {"d", 4}}
			}, `{"default":{"x":1},"parents":[{"controller":"c","port":30,"x":4},{"controller":"b","port":2,"x":3},{"controller":"d","port":4}],"x":0}`)
		})
	}
}

func TestANewlyRequiredZeroIsWrittenAtAnyDepth(t *testing.T) {
	t.Parallel()
	const stored = `{"desired":{"image":"old","zones":[{"image":"a"}]}}`
	for name, w := range routeWrites() {
		t.Run(name, func(t *testing.T) {
			e := newBareEnv(t)
			kind := e.installRoutes("image")
			u := e.storeJSON(kind, stored, stored)
			e.installRoutes("replicas")
			e.Eventually(func() error {
				return harness.Says(e.TryPatch(u.DeepCopy(), `{"spec":{"desired":{"image":"new"}}}`, settle.DryRun()), "Required value")
			})
			e.expectWrite(kind, w, func(f *RouteFields) {
				f.Desired.Image, f.Desired.Zones = "new", append(f.Desired.Zones, Desired{Image: "b"})
			}, `{"desired":{"image":"new","replicas":0,"zones":[{"image":"a","replicas":0},{"image":"b","replicas":0}]}}`)
		})
	}
}

func TestStatusKeepsWhatAnotherWriterAddsDuringThePass(t *testing.T) {
	t.Parallel()
	ours := func(p Parent) bool { return p.Controller == "ours" }
	setPort := func(f *RouteFields) {
		if !slices.ContainsFunc(f.Parents, ours) {
			f.Parents = append(f.Parents, Parent{Controller: "ours"})
		}
		f.Parents[slices.IndexFunc(f.Parents, ours)].Port = 80
	}
	for name, c := range map[string]struct {
		stored, theirs string
		change         func(*RouteFields)
		want           string
	}{
		"both add an item": {`{}`, `{"parents":[{"controller":"theirs"}]}`, setPort,
			`{"parents":[{"controller":"ours","port":80},{"controller":"theirs"}]}`},
		"an item before ours": {`{"parents":[{"controller":"ours","x":1}]}`, `{"parents":[{"controller":"theirs","x":2},{"controller":"ours","x":1}]}`, setPort,
			`{"parents":[{"controller":"theirs","x":2},{"controller":"ours","port":80,"x":1}]}`},
		"an item in a list that we empty": {`{"parents":[{"controller":"ours"}]}`, `{"parents":[{"controller":"ours"},{"controller":"theirs"}]}`,
			func(f *RouteFields) { f.Parents = slices.DeleteFunc(f.Parents, ours) }, `{"parents":[{"controller":"theirs"}]}`},
		"a key in a map that we empty": {`{"weights":{"ours":1}}`, `{"weights":{"theirs":2}}`,
			func(f *RouteFields) { delete(f.Weights, "ours") }, `{"weights":{"theirs":2}}`},
		"a change to our item, so the pass runs again": {`{"parents":[{"controller":"ours","port":1}]}`, `{"parents":[{"controller":"ours","port":10}]}`,
			func(f *RouteFields) { f.Parents[0].Port++ }, `{"parents":[{"controller":"ours","port":11}]}`},
		"a change to our field, so the pass runs again": {`{"count":1}`, `{"count":10}`, func(f *RouteFields) { f.Count++ }, `{"count":11}`},
	} {
		for _, write := range []string{"status save", "status save after another write"} {
			t.Run(name+"/"+write, func(t *testing.T) {
				e := newBareEnv(t)
				u := e.storeJSON(widgetKind(), `{}`, c.stored)
				var once sync.Once
				e.routes(widgetKind(), func(ctx context.Context, p *settle.Pass, r *Route) error {
					if len(r.Status.Conditions) > 0 {
						return nil
					}
					var err error
					once.Do(func() { err = e.TryPatch(u, `{"status":`+c.theirs+`}`, settle.Subresource(u, "status")) })
					return errors.Join(err, routeWrites()[write].write(ctx, p, r, c.change))
				})
				e.firstReport(widgetKind())
				e.OK(harness.Equal("status", e.storedJSON(widgetKind(), "status"), c.want))
			})
		}
	}
}

// The pass is no other writer, whatever became of the value that it wrote earlier.
func TestAPassDoesNotConflictWithItsOwnStatusWrites(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(context.Context, *settle.Pass, *Route) error{
		"a Checkpoint that the server changes": func(ctx context.Context, p *settle.Pass, r *Route) error {
			r.Status.Desired = &Desired{Zones: []Desired{{Zones: []Desired{{Image: "pruned"}}}}}
			return p.Checkpoint(ctx)
		},
		"an Edit that the server changes": func(ctx context.Context, p *settle.Pass, r *Route) error {
			return p.Edit(ctx, r, func() error {
				r.Status.Desired = &Desired{Zones: []Desired{{Zones: []Desired{{Image: "pruned"}}}}}
				return nil
			}, settle.Subresource(r, "status"))
		},
		"a write through a copy, and two Checkpoints": func(ctx context.Context, p *settle.Pass, r *Route) error {
			dup := r.DeepCopyObject().(*Route)
			dup.Status.Count = 1
			err := p.Update(ctx, dup, settle.Subresource(dup, "status"))
			r.Status.Desired = &Desired{Zones: []Desired{{Zones: []Desired{{Image: "pruned"}}}}}
			err = errors.Join(err, p.Checkpoint(ctx))
			r.Status.Desired.Image = "second"
			return errors.Join(err, p.Checkpoint(ctx))
		},
		"a write through a copy": func(ctx context.Context, p *settle.Pass, r *Route) error {
			dup := r.DeepCopyObject().(*Route)
			return p.Patch(ctx, dup, types.MergePatchType, []byte(`{"status":{"count":1}}`), settle.Subresource(dup, "status"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newBareEnv(t)
			kind := e.installRoutes("replicas")
			e.storeJSON(kind, `{}`, `{}`)
			var passes harness.Tally
			e.routes(kind, func(ctx context.Context, p *settle.Pass, r *Route) error {
				if len(r.Status.Conditions) > 0 {
					return nil
				}
				passes.Add(r.Name)
				err := write(ctx, p, r)
				r.Status.Count, r.Status.Desired = 2, &Desired{Zones: []Desired{{Image: "last"}}}
				return err
			})
			e.firstReport(kind)
			e.OK(harness.Equal("passes until Ready", passes.Of("w"), 1))
			e.OK(harness.Equal("status", e.storedJSON(kind, "status"), `{"count":2,"desired":{"replicas":0,"zones":[{"image":"last","replicas":0}]}}`))
		})
	}
}

func TestAPassesOwnStatusWriteHidesNoConflict(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(context.Context, *settle.Pass, *Route) error{
		"Checkpoint": func(ctx context.Context, p *settle.Pass, r *Route) error {
			r.Status.Note = "ours"
			return p.Checkpoint(ctx)
		},
		"a write through a copy": func(ctx context.Context, p *settle.Pass, r *Route) error {
			dup := r.DeepCopyObject().(*Route)
			return p.Edit(ctx, dup, func() error { dup.Status.Note = "ours"; return nil }, settle.Subresource(dup, "status"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newBareEnv(t)
			u := e.storeJSON(widgetKind(), `{}`, `{"count":1}`)
			var once sync.Once
			e.routes(widgetKind(), func(ctx context.Context, p *settle.Pass, r *Route) (err error) {
				if len(r.Status.Conditions) > 0 {
					return nil
				}
				once.Do(func() { err = e.TryPatch(u, `{"status":{"count":10}}`, settle.Subresource(u, "status")) })
				err = errors.Join(err, write(ctx, p, r))
				r.Status.Count++
				return err
			})
			e.firstReport(widgetKind())
			e.OK(harness.Equal("status", e.storedJSON(widgetKind(), "status"), `{"count":11,"note":"ours"}`))
		})
	}
}

func TestAStatusItemThatTheServerChangesIsSavedOnce(t *testing.T) {
	t.Parallel()
	writes := routeWrites()
	writes["Edit of status"] = routeWrite{"status", func(ctx context.Context, p *settle.Pass, r *Route, change func(*RouteFields)) error {
		return p.Edit(ctx, r, func() error { change(&r.Status); return nil }, settle.Subresource(r, "status"))
	}}
	for _, name := range []string{"Checkpoint", "Update of status", "Edit of status"} {
		t.Run(name, func(t *testing.T) {
			e := newBareEnv(t)
			kind := e.installRoutes("replicas")
			e.storeJSON(kind, `{}`, `{}`)
			e.expectWrite(kind, writes[name], func(f *RouteFields) {
				f.Desired = &Desired{Zones: []Desired{{Image: "a", Zones: []Desired{{Image: "pruned"}}}}}
			}, `{"desired":{"replicas":0,"zones":[{"image":"a","replicas":0}]}}`)
		})
	}
}

func TestAnyWriteOfThePassesObjectKeepsItsUnsavedAnnotations(t *testing.T) {
	t.Parallel()
	label := func(r *Route) func() error {
		return func() error { r.Labels = map[string]string{"a": "b"}; return nil }
	}
	for name, write := range map[string]func(context.Context, *env, *settle.Pass, *Route) error{
		"Edit": func(ctx context.Context, _ *env, p *settle.Pass, r *Route) error { return p.Edit(ctx, r, label(r)) },
		"Edit after a conflict": func(ctx context.Context, e *env, p *settle.Pass, r *Route) error {
			return errors.Join(e.TryPatch(e.unstructured(widgetKind(), "w"), `{"metadata":{"labels":{"c":"d"}}}`), p.Edit(ctx, r, label(r)))
		},
		"Edit in a dry run": func(ctx context.Context, _ *env, p *settle.Pass, r *Route) error {
			return p.Edit(ctx, r, label(r), settle.DryRun())
		},
		"Patch": func(ctx context.Context, _ *env, p *settle.Pass, r *Route) error {
			return p.Patch(ctx, r, types.MergePatchType, []byte(`{"spec":{"count":1}}`))
		},
		"Update of status": func(ctx context.Context, _ *env, p *settle.Pass, r *Route) error {
			r.Status.Count = 1
			return p.Update(ctx, r, settle.Subresource(r, "status"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newBareEnv(t)
			e.Patch(e.storeJSON(widgetKind(), `{}`, `{}`), `{"metadata":{"annotations":{"kept":"1","changed":"1","removed":"1"}}}`)
			var once sync.Once
			e.routes(widgetKind(), func(ctx context.Context, p *settle.Pass, r *Route) (err error) {
				once.Do(func() {
					r.Annotations["added"], r.Annotations["changed"] = "2", "2"
					delete(r.Annotations, "removed")
					err = errors.Join(write(ctx, e, p, r), p.Checkpoint(ctx))
				})
				return err
			})
			e.firstReport(widgetKind())
			e.OK(harness.Equal("annotations", fmt.Sprint(harness.Get[*Widget](e, e.Key("w")).Annotations), "map[added:2 changed:2 kept:1]"))
		})
	}
}
