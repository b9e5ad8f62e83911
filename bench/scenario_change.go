package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/bench/internal/replay"
	"github.com/settle-k8s/settle/bench/internal/report"
)

// These scenarios have one key that depends on many objects, each of which changes once. The
// changes come at one rate, so ten times the objects take ten times as long.
const (
	changesPerSecond = 1000
	changeRuns       = 3

	changeInTurn cue = "change each object in turn"
)

// changeSizes are 500 and 5,000 by default.
func (p plan) changeSizes() (small, large int) {
	small = p.Objects / 20
	return small, 10 * small
}

func changeScenarios(p plan) []scenario {
	small, large := p.changeSizes()
	return []scenario{
		censusScenario("census small", small, false), censusScenario("census large", large, false),
		censusScenario("census with Only small", small, true), censusScenario("census with Only large", large, true),
		parentScenario("children small", small), parentScenario("children large", large),
	}
}

func changeTable(p plan) table {
	small, large := p.changeSizes()
	rows := func(title, name, peers string) []row {
		return []row{
			{title: fmt.Sprintf(title, report.Thousands(small)), metric: name + " small/cpu", peers: peers + " small/cpu", unit: report.Seconds, target: report.Less()},
			{title: fmt.Sprintf(title, report.Thousands(large)), metric: name + " large/cpu", peers: peers + " large/cpu", unit: report.Seconds, target: report.Less()},
			{title: "… against " + report.Thousands(small), metric: name + " large/cpu", over: name + " small/cpu", unit: report.Factor, target: report.AtMost(15, "at most 15×")},
		}
	}
	title := "CPU while each object changes once, at " + report.Thousands(changesPerSecond) + " a second"
	if p.Runs > changeRuns {
		title += fmt.Sprintf(" (medians of %d)", changeRuns)
	}
	return table{title, slices.Concat(
		rows("A task that lists %s Pods", "census", "census"),
		rows("The task with `Only`, at %s Pods", "census with Only", "census"),
		rows("An owner of %s children", "children", "children"),
	)}
}

// inTurn is the setting in which server sends those changes, on cue.
func inTurn(server *replay.Server, namespace string, changes []client.Object) setting {
	send := func(ctx context.Context) error {
		began := time.Now()
		for i, changed := range changes {
			time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / changesPerSecond)))
			if err := cmp.Or(ctx.Err(), server.Modify(changed)); err != nil {
				return err
			}
		}
		return nil
	}
	return setting{server: server.Config(), namespace: namespace, close: server.Close, cues: map[cue]func(context.Context) error{changeInTurn: send}}
}

// measureChanges runs an operator whose passes each report a result. It records the CPU that the
// operator spends on getting from the result before the changes to the one after them all.
func measureChanges(ctx context.Context, t *trial, name string, before, after int, newOperator func(report func(int)) (func(context.Context) error, error)) error {
	first, last := newMilestone(before), newMilestone(after)
	run, err := newOperator(func(result int) {
		first.report(result)
		last.report(result)
	})
	if err != nil {
		return err
	}
	return while(ctx, run, func(ctx context.Context) error {
		if err := first.await(ctx); err != nil {
			return err
		}
		cpu, err := t.cpuWithoutWrites(ctx, name, func() error {
			if err := t.cue(changeInTurn); err != nil {
				return err
			}
			return last.await(ctx)
		})
		if err == nil {
			t.record("cpu", cpu.Seconds())
		}
		return err
	})
}

// A milestone is a result that some pass is to report.
type milestone struct {
	result  int
	reached chan struct{}
	once    sync.Once
}

func newMilestone(result int) *milestone {
	return &milestone{result: result, reached: make(chan struct{})}
}

func (m *milestone) report(result int) {
	if result == m.result {
		m.once.Do(func() { close(m.reached) })
	}
}

func (m *milestone) await(ctx context.Context) error {
	select {
	case <-m.reached:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("no pass came to the result %d: %w", m.result, ctx.Err())
	}
}
