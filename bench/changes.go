package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/bench/internal/dataset"
)

// A change to a Pod carries, in status.message, the time at which it was sent. Each series of
// changes ends with Pod 0, so a trial knows by that Pod when it has seen them all.

const changePods cue = "change Pods"

// changeCount is how many Pods are changed on the real server.
func (p plan) changeCount() int { return max(p.seeded()/25, 2) }

func stamp() string { return time.Now().Format(time.RFC3339Nano) }

func changedAt(pod *corev1.Pod) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, pod.Status.Message) // long ago, if it has not changed
	return at
}

// onRealServer is the setting of most scenarios.
func onRealServer(_ context.Context, s *stage) (setting, error) {
	return setting{server: s.plane.Config(), cues: map[cue]func(context.Context) error{changePods: s.changePods}}, nil
}

// changePods changes the status of Pods on the real server, one after another.
func (s *stage) changePods(ctx context.Context) error {
	for _, i := range append(shuffled(s.plan.seeded() - 1)[:s.plan.changeCount()-1], -1) {
		pod := dataset.Pod(i + 1)
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"message":%q}}`, stamp()))
		if err := s.client.Status().Patch(ctx, pod, patch, client.FieldOwner(pods().statusManager)); err != nil {
			return err
		}
	}
	return nil
}

// changed returns the recording's i'th Pod as a kubelet would leave it on finding it unready.
func (r *recording) changed(i int) client.Object {
	pod, _ := r.object(i).(*corev1.Pod)
	now := metav1.Now()
	for at, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady || c.Type == corev1.ContainersReady {
			c.Status, c.Reason, c.LastTransitionTime = corev1.ConditionFalse, "ContainersNotReady", now
			pod.Status.Conditions[at] = c
		}
	}
	pod.Status.ContainerStatuses[0].Ready = false
	pod.ManagedFields[len(pod.ManagedFields)-1].Time = &now
	pod.Status.Message = stamp()
	return pod
}

// lastToChange returns the place of Pod 0 in the recording.
func (r *recording) lastToChange() int {
	key := lastKey()
	return slices.IndexFunc(r.originals, func(obj client.Object) bool { return client.ObjectKeyFromObject(obj) == key })
}

func lastKey() client.ObjectKey { return client.ObjectKeyFromObject(dataset.Pod(0)) }

// absorb gives a cue, and looks at that interval until its last change can be read. It returns how
// long after its sending that was.
func (s kindReader) absorb(ctx context.Context, c cue, interval time.Duration) (lag time.Duration, err error) {
	key, asked := lastKey(), time.Now()
	if err := s.cue(c); err != nil {
		return 0, err
	}
	for ; ctx.Err() == nil; time.Sleep(interval) {
		obj, err := s.get(ctx, s.kind, key)
		if err != nil {
			return 0, err
		}
		if pod, _ := obj.(*corev1.Pod); changedAt(pod).After(asked) {
			return time.Since(changedAt(pod)), nil
		}
	}
	return 0, ctx.Err()
}
