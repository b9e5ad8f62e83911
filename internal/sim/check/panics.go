package check

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"runtime/debug"
	"strings"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// bubbles holds the run in each synctest bubble, by the number that stack traces show.
// controller-runtime tells of a panic through a global hook, with a context that is not the run's.
var bubbles sync.Map

var bubbleNumber = regexp.MustCompile(`synctest bubble (\d+)`)

func bubbleOf(stack []byte) string {
	header, _, _ := bytes.Cut(stack, []byte("\n"))
	return string(bubbleNumber.Find(header))
}

// HookIntoProcess adapts apimachinery's global hooks to runs in bubbles. Call it once, from an init function.
func HookIntoProcess() {
	// After logging an error, client-go sleeps until a millisecond past the last one,
	// by a time that the whole process shares. Each bubble has a clock of its own, in
	// which that can be decades away, so keep the logging and drop the sleep.
	if len(utilruntime.ErrorHandlers) == 2 {
		utilruntime.ErrorHandlers = utilruntime.ErrorHandlers[:1]
	}
	utilruntime.PanicHandlers = append(utilruntime.PanicHandlers, func(_ context.Context, value any) {
		stack := debug.Stack()
		if r, ok := bubbles.Load(bubbleOf(stack)); ok {
			r.(*Run).panicked(fmt.Sprint(value), string(stack))
		}
	})
}

// loggedPanic matches how settle and controller-runtime log a panic that they recovered, in text and JSON.
var loggedPanic = regexp.MustCompile(`panic: (.*?) \[recovered\]|error"?[=:]"panic: (.*?)",? ?"?stack"?[=:]"(.*)`)

// Log takes a line of a controller's log.
func (r *Run) Log(line string) {
	if r.checker.opts.Replay != "" {
		r.note(byLog, "%s", line)
	}
	if !strings.Contains(line, "panic: ") || r.trial.plain { // a Play may be about how a panic is reported
		return
	}
	if match := loggedPanic.FindStringSubmatch(line); match != nil {
		r.panicked(match[1]+match[2], strings.NewReplacer(`\n`, "\n", `\t`, "\t").Replace(match[3]))
	}
}

// panicked fails the run for a panic that the controller recovered from.
func (r *Run) panicked(value, stack string) {
	var alive bool
	if r.locked(func() { alive = r.processes.current != nil }); !alive { // after a crash it would not have run at all
		return
	}
	const most = 12
	var where string
	var frames []string
	if i := strings.LastIndex(stack, "\npanic("); i >= 0 {
		lines := strings.Split(stack[i+1:], "\n")
		for lines = lines[min(len(lines), 2):]; len(lines) > 2 && strings.HasPrefix(lines[0], "runtime."); {
			lines = lines[2:]
		}
		if frames = lines[:min(len(lines), most)]; len(frames) > 0 {
			where = frames[0][strings.LastIndex(frames[0], "/")+1:]
			where = where[:max(strings.LastIndex(where, "("), 0)]
		}
	}
	r.failWith(newProblem(rulePanic, where, "The controller panicked: %s\n%s", value, strings.Join(frames, "\n")))
}

type logWriter struct{ r *Run }

func (w logWriter) Write(p []byte) (int, error) {
	w.r.Log(strings.TrimSpace(string(p)))
	return len(p), nil
}
