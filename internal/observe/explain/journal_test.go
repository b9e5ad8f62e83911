package explain

import (
	"fmt"
	"runtime"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

func runPass(j *Journal, k key, id uint64, exists bool) {
	j.Woken(k, WhyWake, cache.Change{})
	t := j.Begin(k, id)
	for i := range 5 {
		target := Ref{Kind: "Pod", Name: fmt.Sprint("pod-", id, "-", i)}
		t.Read(Dependency{Verb: "get", Object: target})
		t.Writing(target)
		t.Wrote(Written{Write: Write{Verb: "create", Object: target, Result: Created}})
	}
	t.End(Ending{Verdict: outcome.Verdict{State: outcome.Ready}, Next: queue.Never, Counted: exists, Secrets: &redact.Values{}})
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestRecordStaysWithinItsBudget(t *testing.T) {
	const budget, ledgerAllowance = 2 << 20, 1 << 20
	before := liveHeap()
	j := NewRecorder(budget, nil).Journal("c", schema.GroupVersionKind{Kind: "Widget"})
	for id := range uint64(20_000) { // objects that come and go
		runPass(j, key{Name: fmt.Sprint(id / 2)}, id, id%2 == 0)
	}
	if grown := liveHeap() - before; grown > budget+ledgerAllowance {
		t.Errorf("the heap grew by %d bytes, with a budget of %d", grown, budget)
	}
	passes := func(name string) int { return len(j.Story(key{Name: name}, func(s string) string { return s }).Passes) }
	if passes("0") != 0 || passes("9999") != 2 {
		t.Errorf("the oldest key has %d passes and the newest %d, want 0 and 2", passes("0"), passes("9999"))
	}

	for id := range uint64(5000) {
		runPass(j, key{Name: "busy"}, id, true)
	}
	if passes("busy") != maxPasses || passes("9999") != 2 {
		t.Errorf("a busy key has %d passes and left another %d, want %d and 2", passes("busy"), passes("9999"), maxPasses)
	}
}

func TestRivalsEditToAnotherFieldOfTheKeysObjectIsNoTurn(t *testing.T) {
	by := func(manager, after string) edit {
		return edit{managers: []string{manager}, differences: differences(nil, parse(t, after))}
	}
	fight := turnOf(by("gitops", `{spec: {replicas: 1}}`))
	for _, c := range []struct {
		edit
		ownObject, want bool
	}{
		{by("gitops", `{spec: {replicas: 2}, status: {phase: a}}`), true, true},
		{by("gitops", `{spec: {replicas: 2, image: new}}`), true, false},
		{by("gitops", `{spec: {replicas: 2, image: new}}`), false, true},
		{by("kubectl", `{spec: {replicas: 2}}`), true, false},
	} {
		if got := fight.repeatedBy(c.edit, c.ownObject); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAManagerThatOnlyLostAFieldIsNoAuthor(t *testing.T) {
	before := parse(t, `{data: {a: one}}`)
	for managed, want := range map[string]string{
		`{manager: maker, fieldsV1: {"f:data": {}}}, {manager: editor, fieldsV1: {"f:data": {"f:a": {}}}}`: "[editor]",
		`{manager: maker, fieldsV1: {"f:spec": {}}}, {manager: atomic, fieldsV1: {"f:data": {}}}`:          "[atomic]",
	} {
		after := parse(t, `{data: {a: two}, metadata: {managedFields: [`+managed+`]}}`)
		if got := fmt.Sprint(authors(before, after, differences(before, parse(t, `{data: {a: two}}`)))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
