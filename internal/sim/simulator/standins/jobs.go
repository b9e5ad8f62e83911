package standins

import (
	"cmp"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// runJobs makes each Job active for one step, and then complete or failed. Its Pods are not stored.
func (c *Controllers) runJobs() {
	k, jobs := list[*batchv1.Job](c, batchv1.GroupName, "jobs")
	for _, job := range jobs {
		ours := job.Spec.ManagedBy == nil || *job.Spec.ManagedBy == batchv1.JobControllerName
		if ours && job.DeletionTimestamp == nil && !jobIs(job, batchv1.JobComplete) && !jobIs(job, batchv1.JobFailed) {
			change(c, toStatus(k), job, func(job *batchv1.Job) { advanceJob(job, c.isFailing("Job", job.Namespace, job.Name)) })
		}
	}
}

// expireJobs deletes each finished Job once its ttlSecondsAfterFinished has passed.
func (c *Controllers) expireJobs() {
	k, jobs := list[*batchv1.Job](c, batchv1.GroupName, "jobs")
	for _, job := range jobs {
		if at, expires := expiry(job); expires && time.Now().Before(at) {
			c.stepAt(at)
		} else if expires {
			c.remove(k, job, metav1.DeletePropagationForeground)
		}
	}
}

func expiry(job *batchv1.Job) (at time.Time, expires bool) {
	for _, c := range job.Status.Conditions {
		if ttl := job.Spec.TTLSecondsAfterFinished; ttl != nil && c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) {
			return c.LastTransitionTime.Add(time.Duration(*ttl) * time.Second), true
		}
	}
	return at, false
}

func advanceJob(job *batchv1.Job, failing bool) {
	status := &job.Status
	parallelism := *job.Spec.Parallelism
	completions := *cmp.Or(job.Spec.Completions, &parallelism)
	status.Active, status.Ready = 0, new(int32)
	switch {
	case *job.Spec.Suspend:
		status.StartTime = nil
		setJobCondition(job, batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended")
	case status.StartTime == nil:
		if jobIs(job, batchv1.JobSuspended) {
			setJobCondition(job, batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed")
		}
		status.StartTime, status.Active = new(metav1.Now()), min(parallelism, completions)
	case parallelism == 0: // nothing runs
	case failing:
		status.Failed = min(*job.Spec.BackoffLimit, math.MaxInt32-1) + 1
		for _, t := range []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed} {
			setJobCondition(job, t, corev1.ConditionTrue, batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit")
		}
	default:
		status.Succeeded, status.CompletionTime = completions, new(metav1.Now())
		for _, t := range []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete} {
			setJobCondition(job, t, corev1.ConditionTrue, batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods")
		}
	}
}

func jobIs(job *batchv1.Job, t batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == t && c.Status == corev1.ConditionTrue })
}

func setJobCondition(job *batchv1.Job, t batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string) {
	now, conditions := metav1.Now(), job.Status.Conditions
	condition := batchv1.JobCondition{Type: t, Status: status, Reason: reason, Message: message, LastProbeTime: now, LastTransitionTime: now}
	if i := slices.IndexFunc(conditions, func(c batchv1.JobCondition) bool { return c.Type == t }); i < 0 {
		job.Status.Conditions = append(conditions, condition)
	} else if conditions[i].Status != status {
		conditions[i] = condition
	}
}
