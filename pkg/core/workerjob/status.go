package workerjob

import (
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// defaultBackoffLimit is the API server's default for spec.backoffLimit.
const defaultBackoffLimit = 6

// SyncUnclaimed applies suspension, resumption, the deadline and the limits in the spec to a Job that has no active
// attempt. It returns nil if the status is already correct, or if the Job is claimed.
func SyncUnclaimed(job *batchv1.Job, now time.Time) *batchv1.Job {
	if _, isClaimed := GetActiveAttempt(job); isClaimed || !IsManaged(job) {
		return nil
	}
	updated := job.DeepCopy()
	applySpec(updated, now)
	if equality.Semantic.DeepEqual(job.Status, updated.Status) {
		return nil
	}
	return updated
}

// applySpec updates the status of a Job that has no active attempt. The order of the cases is the Job controller's,
// except that a Job with all of its completions succeeds even after its deadline.
func applySpec(job *batchv1.Job, now time.Time) {
	switch {
	case IsFinished(job):
	case hasAllCompletions(job):
		markComplete(job, now)
	case isPastBackoffLimit(job):
		message := "Job has reached the specified backoff limit"
		if claim := FindCondition(job, v1alpha1.JobClaimed); claim != nil {
			message += " (" + claim.Message + ")"
		}
		markFailed(job, batchv1.JobReasonBackoffLimitExceeded, message, now)
	case isPastDeadline(job, now):
		markFailed(job, batchv1.JobReasonDeadlineExceeded, "Job was active longer than specified deadline", now)
	case isSuspended(job):
		setCondition(job, batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended", now)
		job.Status.StartTime = nil
	default:
		markStarted(job, now)
	}
}

// markStarted starts the deadline's timer of an unsuspended Job, unless it is running already.
func markStarted(job *batchv1.Job, now time.Time) {
	if isConditionTrue(job, batchv1.JobSuspended) {
		setCondition(job, batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed", now)
	}
	ensureStartTime(job, now)
}

func ensureStartTime(job *batchv1.Job, now time.Time) {
	if job.Status.StartTime == nil {
		job.Status.StartTime = new(metav1.NewTime(now).Rfc3339Copy())
	}
}

func markComplete(job *batchv1.Job, now time.Time) {
	const message = "Reached expected number of succeeded pods"
	ensureStartTime(job, now)
	setCondition(job, batchv1.JobSuccessCriteriaMet, corev1.ConditionTrue, batchv1.JobReasonCompletionsReached, message, now)
	setCondition(job, batchv1.JobComplete, corev1.ConditionTrue, batchv1.JobReasonCompletionsReached, message, now)
	// startTime may come from another machine's clock, and the API server rejects an earlier completionTime.
	job.Status.CompletionTime = new(metav1.NewTime(now).Rfc3339Copy())
	if job.Status.CompletionTime.Before(job.Status.StartTime) {
		job.Status.CompletionTime = job.Status.StartTime.DeepCopy()
	}
}

func markFailed(job *batchv1.Job, reason, message string, now time.Time) {
	ensureStartTime(job, now)
	setCondition(job, batchv1.JobFailureTarget, corev1.ConditionTrue, reason, message, now)
	setCondition(job, batchv1.JobFailed, corev1.ConditionTrue, reason, message, now)
}

// IsFinished reports whether job is complete or has failed.
func IsFinished(job *batchv1.Job) bool {
	return isConditionTrue(job, batchv1.JobComplete) || isConditionTrue(job, batchv1.JobFailed)
}

// GetDeadline returns the time at which job exceeds spec.activeDeadlineSeconds. A suspended Job has no deadline.
func GetDeadline(job *batchv1.Job) (deadline time.Time, exists bool) {
	if job.Spec.ActiveDeadlineSeconds == nil || job.Status.StartTime == nil || isSuspended(job) {
		return time.Time{}, false
	}
	const maxSeconds = int64(math.MaxInt64 / time.Second)
	return job.Status.StartTime.Add(time.Duration(min(*job.Spec.ActiveDeadlineSeconds, maxSeconds)) * time.Second), true
}

func isPastDeadline(job *batchv1.Job, now time.Time) bool {
	deadline, exists := GetDeadline(job)
	return exists && !now.Before(deadline)
}

func isSuspended(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.Suspend, false)
}

func hasAllCompletions(job *batchv1.Job) bool {
	return job.Status.Succeeded >= ptr.Deref(job.Spec.Completions, 1)
}

func isPastBackoffLimit(job *batchv1.Job) bool {
	return job.Status.Failed > ptr.Deref(job.Spec.BackoffLimit, defaultBackoffLimit)
}

// FindCondition returns the condition of job that has conditionType, or nil.
func FindCondition(job *batchv1.Job, conditionType batchv1.JobConditionType) *batchv1.JobCondition {
	index := slices.IndexFunc(job.Status.Conditions, func(condition batchv1.JobCondition) bool {
		return condition.Type == conditionType
	})
	if index < 0 {
		return nil
	}
	return &job.Status.Conditions[index]
}

func isConditionTrue(job *batchv1.Job, conditionType batchv1.JobConditionType) bool {
	condition := FindCondition(job, conditionType)
	return condition != nil && condition.Status == corev1.ConditionTrue
}

// setCondition adds or replaces a condition. A condition with the same status, reason and message keeps its times.
func setCondition(
	job *batchv1.Job, conditionType batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string, now time.Time,
) {
	timestamp := metav1.NewTime(now).Rfc3339Copy()
	condition := batchv1.JobCondition{
		Type:               conditionType,
		Status:             status,
		Reason:             reason,
		Message:            message,
		LastProbeTime:      timestamp,
		LastTransitionTime: timestamp,
	}
	existing := FindCondition(job, conditionType)
	if existing == nil {
		job.Status.Conditions = append(job.Status.Conditions, condition)
		return
	}
	if existing.Status != status || existing.Reason != reason || existing.Message != message {
		*existing = condition
	}
}
