package brake

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/engine/children"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/observe/diff"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// slowestRerun is the longest time between two reruns that still makes them one loop.
const slowestRerun = time.Hour

// A deletedRun is a child Job or Pod that had finished when something else deleted it.
// It is remembered because the pass that creates it again may be a later one.
type deletedRun struct {
	object explain.Ref
	at     time.Time
	hasTTL bool
}

func isRun(kind schema.GroupVersionKind) bool {
	return kind.Group == "batch" && kind.Kind == "Job" || kind.Group == "" && kind.Kind == "Pod"
}

// startsDeletingRun reports whether c is the first step in deleting a Job or a Pod. Only the
// version before that step says whether it had finished: a Pod that is killed finishes too.
func startsDeletingRun(c cache.Change) bool {
	return isRun(c.Kind) && c.Old != nil && !c.Old.Terminating() && isDeletion(c)
}

// reruns returns a symptom for each deleted run that the pass created again, and updates h's list of them.
func (p *Pass) reruns(h *history) (symptoms []symptom) {
	for _, c := range p.deletions {
		if run, ok := p.deletedRun(c); ok {
			h.deletedRuns = append(h.deletedRuns[max(0, len(h.deletedRuns)+1-maxStreaks):], run)
		}
	}
	h.deletedRuns = slices.DeleteFunc(h.deletedRuns, func(run deletedRun) bool {
		if time.Since(run.at) > streakLifetime {
			return true
		}
		l := loop{rerun, run.object}
		again := len(p.written(explain.Created, l)) > 0
		if again && !hasSymptom(symptoms, l) {
			symptoms = append(symptoms, symptom{loop: l, describe: run.describe})
		}
		return again
	})
	return symptoms
}

// deletedRun leaves out the runs that a controller repeats on purpose: those that
// it deleted itself, and those with Once, which run again only for a new intent.
func (p *Pass) deletedRun(c cache.Change) (run deletedRun, ok bool) {
	ref, controller := explain.RefOf(c), p.brake.controller
	if p.brake.log.deletedBy(ref, c.Old.UID(), controller) {
		return run, false
	}
	decoded, err := c.Store.DecodeCold(c.Old, &unstructured.Unstructured{})
	if err != nil { // only its metadata is cached
		return run, false
	}
	child := decoded.(*unstructured.Unstructured)
	if ended, _ := children.ResultOf(c.Kind, child); !ended || owner.Stamps(c.Kind.GroupKind(), child)[controller].Once != "" {
		return run, false
	}
	_, hasTTL, _ := unstructured.NestedFieldNoCopy(child.Object, "spec", "ttlSecondsAfterFinished")
	return deletedRun{ref, time.Now(), hasTTL}, true
}

func (r deletedRun) describe() (message, fix string, _ diff.Edit) {
	deleter := "something"
	if r.hasTTL {
		deleter = "its ttlSecondsAfterFinished"
	}
	return fmt.Sprintf("%s is run again and again: each time it has finished, %s deletes it, and the next pass creates it anew", r.object, deleter),
		"ensure it with settle.Once(), which remembers that it has run", diff.Edit{}
}
