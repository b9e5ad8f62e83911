package explain

import (
	"fmt"
	"runtime"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

func runPass(j *Journal, k key, id uint64, exists bool) {
	t := j.Begin(k, id, []Wake{{Why: WhyWake}}, 0)
	for i := range 5 {
		target := Ref{Kind: "Pod", Name: fmt.Sprint("pod-", id, "-", i)}
		t.Read(Dependency{Verb: "get", Object: target})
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
	const budget, allowance = 2 << 20, 1 << 20
	before := liveHeap()
	j := NewRecorder(budget, nil).Journal("c", schema.GroupVersionKind{Kind: "Widget"})
	for id := range uint64(20_000) { // objects that come and go
		runPass(j, key{Name: fmt.Sprint(id / 2)}, id, id%2 == 0)
	}
	if grown := liveHeap() - before; grown > budget+allowance {
		t.Errorf("the heap grew by %d bytes, with a budget of %d", grown, budget)
	}
	passes := func(name string) int { return len(j.Story(key{Name: name}, nil).Passes) }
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
