package test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// Upstream's controllers run these Jobs, and the test is the kubelet.

const (
	shortLived = `{spec: {ttlSecondsAfterFinished: 0}}`
	nextImage  = `{spec: {template: {spec: {containers: [{name: main, image: next}]}}}}`
)

// runningOnce is intending, for children that run to completion. The widget is Ready when they have.
func runningOnce(opts ensureOptions, intents ...settle.Object) settle.Controller[*Widget] {
	return settle.Controller[*Widget]{
		Owns: []settle.Object{intents[0]},
		Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			if w.Spec.Size < len(intents) {
				child := afresh(intents[w.Spec.Size])
				if err := p.Ensure(ctx, child, append(ensureOptions{settle.Once()}, opts...)...); err != nil {
					return err
				}
				if err := settle.ChildReady(child); err != nil {
					return err
				}
			}
			return p.Prune(ctx)
		},
	}
}

// begin starts an operator and the widget "w", and waits until that is Progressing.
func begin(e *env, c settle.Controller[*Widget]) *operator {
	e.Helper()
	o := e.operator().widgets(c).start()
	e.widget("w", WidgetSpec{})
	awaitState(e, "w", "Progressing")
	return o
}

// finish ends the Pod that the Job is running with the image.
func finish(e *env, job settle.Object, image string, phase corev1.PodPhase) {
	e.Helper()
	e.Eventually(func() error {
		running, err := lookUp(e, job)
		if err != nil {
			return err
		}
		pods, err := settle.List[*corev1.Pod](e.Context(), e.User, settle.InNamespace(e.NS), settle.OwnedBy(running))
		for _, pod := range pods {
			if pod.Spec.Containers[0].Image == image && pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil {
				endPod(e, pod, phase)
				return nil
			}
		}
		return errors.Join(err, errors.New("no Pod runs "+image))
	})
}

func endPod(e *env, pod settle.Object, phase corev1.PodPhase) {
	e.Helper()
	e.Patch(pod, `{"status":{"phase":"`+string(phase)+`"}}`, settle.Subresource(pod, "status"))
}

// hasStarted checks how many Jobs and Pods the process has created, once further passes have had their chance.
func hasStarted(e *env, o *operator, want int) {
	e.Helper()
	o.rerun("w")
	runs := 0
	for _, r := range append(storedWrites(o, "jobs"), storedWrites(o, "pods")...) {
		if r.Code == http.StatusCreated {
			runs++
		}
	}
	e.OK(harness.Equal("runs", runs, want))
}

func TestOnceRemembersTheResultOfAJobThatHasGone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		phase corev1.PodPhase
		state string
		down  bool
	}{
		"it succeeds":                            {corev1.PodSucceeded, "Ready", false},
		"it fails":                               {corev1.PodFailed, "Stalled", false},
		"it succeeds while the operator is down": {corev1.PodSucceeded, "Ready", true},
		"it fails while the operator is down":    {corev1.PodFailed, "Stalled", true},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			job := specimen(e, aJob, shortLived)
			controller := runningOnce(nil, job, specimen(e, aJob, shortLived, nextImage))
			o, runs := begin(e, controller), 1
			if c.down {
				e.OK(o.Stop())
			}
			finish(e, job, "app", c.phase)
			if c.down {
				e.Eventually(func() error { return harness.Equal("expired", current(e, job).GetDeletionTimestamp() != nil, true) })
				o, runs = restarted(e, o, controller), 0
			}
			awaitState(e, "w", c.state)
			awaitDeleted(e, job)
			hasStarted(e, o, runs)

			o = restarted(e, o, controller)
			awaitState(e, "w", c.state)
			hasStarted(e, o, 0)

			resize(e, 1)
			finish(e, job, "next", corev1.PodSucceeded)
			e.awaitReady("w")
			awaitDeleted(e, job)
			hasStarted(e, o, 1)
			staysQuiet(e, o)
		})
	}
}

func TestOnceRemembersAPod(t *testing.T) {
	t.Parallel()
	for phase, state := range map[corev1.PodPhase]string{corev1.PodSucceeded: "Ready", corev1.PodFailed: "Stalled"} {
		t.Run(string(phase), func(t *testing.T) {
			e := newEnv(t)
			pod := specimen(e, aPod)
			controller := runningOnce(nil, pod)
			o := begin(e, controller)
			e.OK(o.Stop())
			endPod(e, afresh(pod), phase)
			e.Delete(afresh(pod))

			o = restarted(e, o, controller)
			awaitDeleted(e, pod)
			hasStarted(e, o, 0)
			awaitState(e, "w", state)
		})
	}
}

func TestOnceRunsAgainAJobThatWasDeletedUnfinished(t *testing.T) {
	e := newEnv(t)
	job := specimen(e, aJob)
	o := begin(e, runningOnce(nil, job))
	first := current(e, job)
	e.OK(e.User.Delete(e.Context(), afresh(job), settle.Propagation(metav1.DeletePropagationBackground)))
	awaitSuccessor(e, first)
	finish(e, job, "app", corev1.PodSucceeded)
	e.awaitReady("w")
	hasStarted(e, o, 2)
}

func awaitSuccessor(e *env, former settle.Object) {
	e.Helper()
	e.Eventually(func() error {
		u, err := lookUp(e, former)
		return errors.Join(err, harness.Equal("made again", err == nil && u.GetUID() != former.GetUID(), true))
	})
}

func TestOnceRunsEachIntent(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, change string, opts ...settle.EnsureOption) (*env, *operator, settle.Object) {
		e := newEnv(t)
		job := specimen(e, aJob)
		o := begin(e, runningOnce(opts, job, specimen(e, aJob, change)))
		return e, o, current(e, job)
	}
	t.Run("a finished Job makes way", func(t *testing.T) {
		e, o, first := start(t, nextImage)
		finish(e, first, "app", corev1.PodSucceeded)
		staysQuiet(e, o)
		e.OK(survive(e, first))
		resize(e, 1)
		awaitState(e, "w", "Progressing")
		finish(e, first, "next", corev1.PodSucceeded)
		e.awaitReady("w")
		hasStarted(e, o, 1) // since it was quiet
	})
	t.Run("a running Job is waited for", func(t *testing.T) {
		e, o, first := start(t, nextImage)
		resize(e, 1)
		awaitState(e, "w", "Progressing")
		hasStarted(e, o, 1)
		e.OK(survive(e, first))
		finish(e, first, "app", corev1.PodSucceeded)
		finish(e, first, "next", corev1.PodSucceeded)
		e.awaitReady("w")
		hasStarted(e, o, 2)
	})
	t.Run("a running Job is replaced on request", func(t *testing.T) {
		e, o, first := start(t, nextImage, settle.Replace())
		resize(e, 1)
		finish(e, first, "next", corev1.PodSucceeded)
		e.awaitReady("w")
		hasStarted(e, o, 2)
	})
	t.Run("a running Job is updated in place if it can be", func(t *testing.T) {
		e, o, first := start(t, `{spec: {activeDeadlineSeconds: 3600}}`)
		resize(e, 1)
		e.Eventually(func() error { return holds(e, first, "{.spec.activeDeadlineSeconds}", "3600") })
		finish(e, first, "app", corev1.PodSucceeded)
		e.awaitReady("w")
		hasStarted(e, o, 1)
	})
}

func TestOnceDoesNotRunAgainAfterARestore(t *testing.T) {
	e := newEnv(t)
	job := specimen(e, aJob, shortLived)
	controller := runningOnce(nil, job)
	o := begin(e, controller)
	finish(e, job, "app", corev1.PodSucceeded)
	e.awaitReady("w")
	awaitDeleted(e, job)
	e.OK(o.Stop())

	restore(e, lose(e, specimen(e, aWidget))...)
	o = restarted(e, o, controller)
	e.awaitReady("w")
	hasStarted(e, o, 0)

	// A new owner of that name has no such past.
	deleteOwner(e, metav1.DeletePropagationBackground)
	harness.AwaitGone[*Widget](e, e.Key("w"))
	e.widget("w", WidgetSpec{})
	awaitState(e, "w", "Progressing")
	hasStarted(e, o, 1)
}

func TestOnceLetsGoOfAJobThatIsNoLongerWanted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		policy metav1.DeletionPropagation // if empty, the Job is pruned
		down   bool
	}{
		"it is pruned":                           {},
		"its owner is deleted":                   {policy: metav1.DeletePropagationBackground},
		"its owner is deleted in the foreground": {policy: metav1.DeletePropagationForeground},
		"its owner is deleted during an outage":  {policy: metav1.DeletePropagationBackground, down: true},
		"it is orphaned during an outage":        {policy: metav1.DeletePropagationOrphan, down: true},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			job := specimen(e, aJob)
			controller := runningOnce(nil, job)
			o := begin(e, controller)
			original := current(e, job)
			if c.policy == "" {
				resize(e, 1)
				awaitDeleted(e, job)
				e.awaitReady("w")
				return
			}
			if c.down {
				e.OK(o.Stop())
			}
			deleteOwner(e, c.policy)
			if c.down {
				awaitFinalizers(e, "w", ourFinalizer)
				e.operator().widgets(controller).start()
			}
			harness.AwaitGone[*Widget](e, e.Key("w"))
			if c.policy == metav1.DeletePropagationOrphan {
				e.OK(errors.Join(survive(e, original), holds(e, job, "{.metadata.finalizers}", "")))
			} else {
				awaitDeleted(e, job)
			}
		})
	}
}
