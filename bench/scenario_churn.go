package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/bench/internal/dataset"
	"github.com/settle-k8s/settle/bench/internal/report"
	"github.com/settle-k8s/settle/bench/internal/usage"
)

// Churn replaces every Pod in each era, oldest first, and memory is measured after each step.
const eras, stepsPerEra = 4, 10

const churnStep cue = "replace the oldest Pods"

// churningPods returns the Pods of all eras, in the order of their creation.
func churningPods(perEra int) kind {
	k := pods()
	k.generate = func(i int) client.Object { return dataset.DriftingPod(i, i/perEra) }
	return k
}

func churnScenario(p plan) scenario {
	k := churningPods(p.Objects)
	return scenario{
		name: "churn", needs: []kind{k}, settleOnly: true, measure: withReader(k, measureChurn),
		prepare: func(_ context.Context, s *stage) (setting, error) {
			oldest, began := 0, time.Now()
			return setting{server: s.plane.Config(), cues: map[cue]func(context.Context) error{churnStep: func(ctx context.Context) error {
				first, count := oldest, p.Objects/stepsPerEra
				oldest += count
				defer s.say("Replaced %d Pods", oldest)
				return inParallel(ctx, workers, count, func(ctx context.Context, i int) error {
					time.Sleep(time.Until(began.Add(p.Churn / time.Duration(eras*p.Objects) * time.Duration(first+i))))
					if _, err := s.create(ctx, k, func() client.Object { return k.generate(first + i + p.Objects) }); err != nil {
						return err
					}
					return s.client.Delete(ctx, k.generate(first+i), client.GracePeriodSeconds(0))
				})
			}}}, nil
		},
	}
}

func measureChurn(ctx context.Context, s kindReader) error {
	empty := usage.LiveHeap()
	for step := 0; ; step++ {
		oldest := step * s.Objects / stepsPerEra
		if err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			return s.holdsExactly(ctx, oldest)
		}); err != nil {
			return err
		}
		if err := s.fillHotSet(ctx, oldest); err != nil {
			return err
		}
		s.record("heap", (usage.LiveHeap()-empty)/float64(s.Objects))
		if step == eras*stepsPerEra {
			return nil
		}
		if err := s.cue(churnStep); err != nil {
			return err
		}
	}
}

// holdsExactly reports whether the library has caught up: it has as many Pods as there should be,
// and the newest is running.
func (s kindReader) holdsExactly(ctx context.Context, oldest int) (bool, error) {
	obj, err := s.get(ctx, s.kind, client.ObjectKeyFromObject(s.kind.generate(oldest+s.Objects-1)))
	if pod, _ := obj.(*corev1.Pod); err != nil || pod.Status.Phase != corev1.PodRunning {
		return false, client.IgnoreNotFound(err)
	}
	all, err := s.list(ctx, s.kind, query{})
	return len(all) == s.Objects, err
}

func presentChurn(s *stage, all results) presentation {
	heap := all["churn/heap"][0]
	only := func(samples ...float64) [][]float64 { return [][]float64{samples} }
	rows := []report.Row{{Title: "Live heap per Pod, after the first sync", Unit: report.Bytes, Samples: only(heap[0])}}
	var medians []float64
	for samples := range slices.Chunk(heap[1:], stepsPerEra) {
		medians = append(medians, report.Median(samples))
		rows = append(rows, report.Row{Title: fmt.Sprintf("The same during replacement %d", len(medians)), Unit: report.Bytes, Samples: only(samples...)})
	}
	rows = append(rows,
		report.Row{Title: "The last replacement against the first sync", Unit: report.Factor, Samples: only(medians[eras-1] / heap[0])},
		report.Row{Title: "The last replacement against the second", Unit: report.Factor, Samples: only(medians[eras-1] / medians[1]), Target: report.AtMost(1.05, "flat (1.05×)")},
	)
	title := fmt.Sprintf("Live heap per Pod while %s Pods are replaced %d times", report.Thousands(s.plan.Objects), eras)
	return presentation{
		text:             fmt.Sprintf("%s in %v, on %s.\n\n%s", title, s.plan.Churn, s.hardware(), report.Table([]string{s.plan.contenders()[0].name}, rows)),
		chart:            report.Series(title, report.Bytes, heap, "first sync", s.plan.Churn.String()),
		chartDescription: title,
	}
}
