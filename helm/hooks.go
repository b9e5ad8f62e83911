package helm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/helm/record"
)

const (
	// runAnnotation says which revision and event a hook's object was made for. It is stored in clusters.
	runAnnotation = owner.Domain + "/helm-hook"
	// hookTimeout is how long a new revision waits for a hook of the last one. It is Helm's default.
	hookTimeout = 5 * time.Minute
)

// A hookRun is one hook, for one event of the latest revision.
type hookRun struct {
	*release.Hook
	object *unstructured.Unstructured
	id     string // in the record's Done
	run    string // in runAnnotation
}

func hookID(event release.HookEvent, i int) string { return fmt.Sprint(event, "/", i) }

// hooksOf returns those of an event, in the order in which they run.
func (r *revision) hooksOf(event release.HookEvent) (hooks []hookRun) {
	for i, hook := range r.Hooks {
		if slices.Contains(hook.Events, event) {
			hooks = append(hooks, hookRun{hook, r.hooks[i], hookID(event, i), fmt.Sprintf("%s/%d/%d", event, r.Version, r.Settle.Generation)})
		}
	}
	slices.SortStableFunc(hooks, func(a, b hookRun) int { return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name)) })
	return hooks
}

func (h hookRun) deletes(when release.HookDeletePolicy) bool {
	return !isCRD(h.object) && (slices.Contains(h.DeletePolicies, when) || len(h.DeletePolicies) == 0 && when == release.HookBeforeHookCreation)
}

// succeededHooks returns what is done of a revision that Helm began. Helm notes one run
// of each hook, so for one with several events that counts as the first of them.
func succeededHooks(r *revision) (done []string) {
	for i, hook := range r.Hooks {
		for _, pair := range [][]release.HookEvent{{release.HookPreInstall, release.HookPostInstall}, {release.HookPreUpgrade, release.HookPostUpgrade}} {
			first := slices.IndexFunc(pair, func(event release.HookEvent) bool { return slices.Contains(hook.Events, event) })
			if first >= 0 && hook.LastRun.Phase == release.HookPhaseSucceeded {
				done = append(done, hookID(pair[first], i))
			}
		}
	}
	return done
}

// hookPatience returns how much longer a hook that is running holds up a new revision.
func (op *operation) hookPatience() time.Duration {
	if r := op.latest; r != nil && r.Settle != nil && r.Info.Status != common.StatusDeployed && r.Info.Status != common.StatusUninstalling {
		for _, hook := range r.Hooks {
			if hook.LastRun.Phase == release.HookPhaseRunning {
				return time.Until(hook.LastRun.StartedAt.Add(hookTimeout))
			}
		}
	}
	return 0
}

// runHooks returns nil once each hook of event has succeeded, and has been deleted if it asks for that.
// A result is on record before its object is deleted, so that no crash has a hook run twice.
func (op *operation) runHooks(ctx context.Context, event release.HookEvent) error {
	r := op.latest
	state, hooks := r.Settle, r.hooksOf(event)
	if len(hooks) == 0 || slices.Contains(state.Done, string(event)) {
		return nil
	}
	if slices.Contains(op.SkipHooks, string(event)) {
		state.Done, state.HookFailure = append(state.Done, string(event)), ""
		return nil
	}
	if err := op.checkHooks(ctx, hooks); err != nil {
		return err
	}
	for _, h := range hooks {
		if state.HookFailure != "" || slices.Contains(state.Done, h.id) {
			continue
		}
		if err := op.runHook(ctx, h, state); err != nil {
			return cmp.Or(op.save(ctx, r), err)
		}
	}
	if err := op.save(ctx, r); err != nil {
		return err
	}
	for _, h := range slices.Backward(hooks) {
		if slices.Contains(state.Done, h.id) && h.deletes(release.HookSucceeded) || h.LastRun.Phase == release.HookPhaseFailed && h.deletes(release.HookFailed) {
			live, err := op.peek(ctx, h.object)
			if err == nil && live != nil && live.Annotations[runAnnotation] == h.run {
				_, err = op.delete(ctx, h.object, live)
			}
			if err != nil {
				return err
			}
		}
	}
	if state.HookFailure != "" {
		return settle.Stalled("HookFailed", "%s", state.HookFailure)
	}
	state.Done = append(state.Done, string(event))
	return op.save(ctx, r)
}

// runHook returns nil once the hook has ended, and notes in state how.
func (op *operation) runHook(ctx context.Context, h hookRun, state *record.State) error {
	kind := h.object.GroupVersionKind().GroupKind()
	live, err := op.peek(ctx, h.object)
	if err != nil {
		return err
	}
	// Helm marks a hook's object with nothing but the annotation that makes it one.
	ours := live != nil && (live.Annotations[release.HookAnnotation] != "" || op.isMarked(live)) && op.mayDelete(kind, live)
	isThisRun := ours && (live.Annotations[runAnnotation] == h.run || live.Annotations[runAnnotation] == "" && h.LastRun.Phase == release.HookPhaseRunning) // Helm may have begun it
	if ours && !isThisRun && h.deletes(release.HookBeforeHookCreation) {
		if gone, err := op.delete(ctx, h.object, live); err != nil {
			return err
		} else if !gone {
			return settle.Progressing("ChildTerminating", "waiting for the last run of the hook %s to be deleted", h.Path)
		}
		if op.p.IsDryRun() { // it is still there
			return nil
		}
	}
	child, opts := op.intent(h.object, live, nil, map[string]string{runAnnotation: h.run})
	if ours {
		opts = append(opts, settle.Adopt())
	}
	runs := kind == jobs || kind == pods
	if runs {
		opts = append(opts, settle.Once(), settle.Replace())
	}
	if err := op.p.Ensure(ctx, child, opts...); err != nil {
		return fmt.Errorf("in the hook %s: %w", h.Path, err)
	}
	if h.LastRun.Phase != release.HookPhaseRunning {
		h.LastRun = release.HookExecution{StartedAt: now(), Phase: release.HookPhaseRunning}
	}
	if (runs || isCRD(child)) && !op.p.IsDryRun() {
		err = settle.ChildReady(child)
	}
	switch {
	case err == nil:
		h.LastRun.Phase, state.Done = release.HookPhaseSucceeded, append(state.Done, h.id)
	case settle.ReasonOf(err) == "ChildFailed":
		h.LastRun.Phase, state.HookFailure = release.HookPhaseFailed, fmt.Sprintf("in the hook %s: %.1000v", h.Path, err)
	default:
		return settle.Progressing("HookRunning", "in the hook %s: %w", h.Path, err)
	}
	h.LastRun.CompletedAt = now()
	return nil
}
