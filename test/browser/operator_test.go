package browser

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/page"
)

// An operator serves the real page and routes over a state that the test sets.
type operator struct {
	mu       sync.Mutex
	down     bool
	token    string // if set, the routes need it
	overview explain.Overview
	objects  []explain.Object
	story    explain.Story
}

func (o *operator) change(edit func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	edit()
}

func (o *operator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.down {
		panic(http.ErrAbortHandler) // drops the connection
	}
	if o.token != "" && strings.HasPrefix(r.URL.Path, "/api/") && r.Header.Get("Authorization") != "Bearer "+o.token {
		http.Error(w, "the API server does not accept this token", http.StatusUnauthorized)
		return
	}
	explain.Handler(o, page.Handler()).ServeHTTP(w, r)
}

func (o *operator) Overview() explain.Overview { return o.overview }

func (o *operator) Objects(q explain.ObjectQuery) (list explain.ObjectList) {
	for _, object := range o.objects {
		if q.Matches(object) {
			if list.Total >= q.Offset && len(list.Objects) < q.Limit {
				list.Objects = append(list.Objects, object)
			}
			list.Total++
		}
	}
	return list
}

func (o *operator) Stories(_ context.Context, kind, namespace, name string) ([]explain.Story, error) {
	if ref := o.story.Object.Object; kind != o.story.Controller || namespace != ref.Namespace || name != ref.Name {
		return nil, fmt.Errorf("nothing is known of %s/%s", kind, name)
	}
	return []explain.Story{o.story}, nil
}

const storyOfFirst = "#/explain?kind=database&namespace=shop&name=db-00000"

func inShop(kind, name string) explain.Ref {
	return explain.Ref{Kind: kind, Namespace: "shop", Name: name}
}

// busyOperator has 10,000 Databases. In every hundred, the second to sixth are not Ready.
func busyOperator() *operator {
	now := time.Date(2026, time.March, 2, 9, 30, 0, 0, time.UTC)
	o, counts := &operator{}, map[string]int{}
	for i := range 10_000 {
		object := explain.Object{Controller: "database", Object: inShop("Database", fmt.Sprintf("db-%05d", i)), Condition: "Ready", Diagnosed: i == 0}
		if n := i % 100; n >= 1 && n <= 5 {
			object.Condition = []string{"Progressing", "Blocked", "Stalled", "Degraded", "Skipped"}[n-1]
			object.Reason = []string{"RollingOut", "ConfigMapNotFound", "InvalidVersion", "Error", "Paused"}[n-1]
		}
		counts[object.Condition]++
		o.objects = append(o.objects, object)
	}
	first, set := o.objects[0], inShop("StatefulSet", "db-00000")
	fight := []explain.Diagnosis{{
		Problem: explain.FieldFight, Controller: "database", Object: first.Object, Since: now.Add(-5 * time.Minute),
		Message: "autoscaler keeps changing spec.replicas of StatefulSet shop/db-00000.", Fix: "Leave the field out of the child.",
	}}
	o.overview = explain.Overview{
		Name: "database-operator", Started: now.Add(-3 * time.Hour), Now: now, Diagnoses: fight,
		Lease: &explain.Lease{Name: "database-operator", Identity: "replica-0", Shards: 4, Held: []int{0, 2}},
		Controllers: []explain.Controller{
			{
				Name: "database", Kind: "Database", Workers: 8, Fresh: 12, Background: 340, Passes: 48_211, Objects: counts,
				Running: []explain.Running{{Object: first.Object, Seconds: 0.25}}, Diagnoses: map[explain.Problem]int{explain.FieldFight: 1},
			},
			{Name: "backups", Workers: 1},
		},
		Caches: []explain.Cache{
			{Group: "apps", Version: "v1", Kind: "StatefulSet", Objects: 10_000, Bytes: 7 << 20, LastContact: now},
			{Version: "v1", Kind: "Secret", Scope: "metadata only", Objects: 10_000, Bytes: 2 << 20, Problem: "listing is forbidden"},
		},
		HotSet: explain.HotSet{Objects: 300, Bytes: 4 << 20, Hits: 90, Misses: 10},
	}
	reads := []explain.Dependency{
		{Verb: "get", Object: inShop("ConfigMap", "tuning")},
		{Verb: "list", Object: inShop("Pod", ""), Query: "app=db", Found: 3},
	}
	o.story = explain.Story{
		Object: first, Now: now, Next: explain.Next{Why: "when something that it read changes"}, Diagnoses: fight,
		Children: []explain.Ref{inShop("Service", "db-00000"), set}, Dependencies: reads,
	}
	for id := uint64(3); id > 0; id-- {
		replicas := func(before, after string) explain.Diff {
			return explain.Diff{Fields: []explain.Field{{Path: "spec.replicas", Before: before, After: after}}}
		}
		o.story.Passes = append(o.story.Passes, explain.Pass{
			ID: id, Started: now.Add(-time.Minute), Seconds: 0.012, Reads: reads, Outcome: "Ready", Next: o.story.Next,
			Causes: []explain.Cause{{Why: explain.WhyChild, Object: set, Event: "changed", Managers: []string{"autoscaler"}, Diff: replicas("3", "5")}},
			Writes: []explain.Write{{Verb: "ensure", Object: set, Result: "changed", Diff: replicas("5", "3")}},
		})
	}
	return o
}
