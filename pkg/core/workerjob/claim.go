// Package workerjob is the protocol by which workers and berth-controller share the status of a Job whose
// spec.managedBy is berth.sh/worker.
//
// A claim is the status condition berth.sh/Claimed, which a Job's author cannot write and a copy of the Job does not
// inherit. Every transition returns a modified copy of its argument, which the caller writes with UpdateStatus. The
// resourceVersion makes that write a compare-and-swap, so at most one of two concurrent claims is committed. After a
// conflict, the caller reads the Job and repeats the transition, which fails if the attempt has been replaced.
//
// The transitions satisfy the API server's validation of Job statuses in Kubernetes 1.34 and later. In particular,
// they change a startTime that is set only while spec.suspend is true.
package workerjob

import (
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

var (
	// ErrNotClaimable means that the Job is claimed, or is not waiting for an attempt.
	ErrNotClaimable = errors.New("the Job is not claimable")
	// ErrStaleAttempt means that the attempt is not the Job's active attempt.
	ErrStaleAttempt = errors.New("the attempt is not the Job's active attempt")
)

// ClusterWorker is the Attempt.Worker of an attempt that runs on the cluster's nodes. No GPUWorker can have this name.
const ClusterWorker = "(cluster)"

// claimFormat starts the message of the condition JobClaimed. The admission policy berth-worker-jobs parses it too.
const claimFormat = "worker=%s attempt=%d"

// The backoff after a failed attempt, which equals the Job controller's.
const (
	initialBackoff = 10 * time.Second
	maxBackoff     = 10 * time.Minute
)

// Attempt identifies one execution of a Job. It is the fencing token of every write after the claim.
type Attempt struct {
	JobUID types.UID
	Worker string
	// Number starts at 1, and increases with each claim of the Job.
	Number int32
}

// String returns the worker and the number, as the condition JobClaimed stores them.
func (a Attempt) String() string {
	return fmt.Sprintf(claimFormat, a.Worker, a.Number)
}

// IsManaged reports whether job's spec.managedBy names Berth's workers.
func IsManaged(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.ManagedBy, "") == v1alpha1.WorkerManagedBy
}

// GetLastAttempt returns the active attempt of job, or else the attempt that ended last.
func GetLastAttempt(job *batchv1.Job) (attempt Attempt, exists bool) {
	condition := FindCondition(job, v1alpha1.JobClaimed)
	if condition == nil {
		return Attempt{}, false
	}
	attempt.JobUID = job.UID
	if _, err := fmt.Sscanf(condition.Message, claimFormat, &attempt.Worker, &attempt.Number); err != nil {
		return Attempt{}, false
	}
	return attempt, true
}

// GetActiveAttempt returns the attempt that has claimed job and has not ended.
func GetActiveAttempt(job *batchv1.Job) (attempt Attempt, exists bool) {
	if !isConditionTrue(job, v1alpha1.JobClaimed) {
		return Attempt{}, false
	}
	return GetLastAttempt(job)
}

func isActiveAttempt(job *batchv1.Job, attempt Attempt) bool {
	activeAttempt, exists := GetActiveAttempt(job)
	return exists && activeAttempt == attempt
}

// GetRetryTime returns the end of the backoff if the last attempt of job failed, and otherwise the zero time.
func GetRetryTime(job *batchv1.Job) time.Time {
	condition := FindCondition(job, v1alpha1.JobClaimed)
	if condition == nil || condition.Reason != string(OutcomeFailed) {
		return time.Time{}
	}
	backoff := initialBackoff
	for failureCount := int32(1); failureCount < job.Status.Failed && backoff < maxBackoff; failureCount++ {
		backoff *= 2
	}
	return condition.LastTransitionTime.Add(min(backoff, maxBackoff))
}

// IsQueued reports whether job needs an attempt, on a worker or on the cluster, once its backoff has ended.
func IsQueued(job *batchv1.Job, now time.Time) bool {
	_, isClaimed := GetActiveAttempt(job)
	if !IsManaged(job) || isClaimed || IsFinished(job) || isSuspended(job) || job.DeletionTimestamp != nil {
		return false
	}
	hasParallelism := ptr.Deref(job.Spec.Parallelism, 1) > 0
	return hasParallelism && !isPastDeadline(job, now) && !hasAllCompletions(job) && !isPastBackoffLimit(job)
}

// IsClaimable reports whether a worker may claim job.
func IsClaimable(job *batchv1.Job, now time.Time) bool {
	return IsQueued(job, now) && !now.Before(GetRetryTime(job)) && !IsAdmittedToCluster(job)
}

// Claim starts the next attempt of job on the named worker. workerName is ClusterWorker if and only if Kueue has
// admitted job to the cluster's nodes.
func Claim(job *batchv1.Job, workerName string, now time.Time) (*batchv1.Job, Attempt, error) {
	hasMatchingTarget := IsAdmittedToCluster(job) == (workerName == ClusterWorker)
	if !hasMatchingTarget || !IsQueued(job, now) || now.Before(GetRetryTime(job)) {
		return nil, Attempt{}, ErrNotClaimable
	}
	lastAttempt, _ := GetLastAttempt(job)
	attempt := Attempt{JobUID: job.UID, Worker: workerName, Number: lastAttempt.Number + 1}

	claimed := job.DeepCopy()
	markStarted(claimed, now)
	setCondition(claimed, v1alpha1.JobClaimed, corev1.ConditionTrue, "Claimed", attempt.String(), now)
	claimed.Status.Active = 1
	claimed.Status.Ready = new(int32(0))
	return claimed, attempt, nil
}

// MarkRunning records that the container of attempt has started.
func MarkRunning(job *batchv1.Job, attempt Attempt) (*batchv1.Job, error) {
	if !isActiveAttempt(job, attempt) {
		return nil, ErrStaleAttempt
	}
	running := job.DeepCopy()
	running.Status.Ready = new(int32(1))
	return running, nil
}

// StopReason is why the container of an attempt must be stopped.
type StopReason string

// The reasons to stop an attempt.
const (
	// StopNone means that the attempt continues.
	StopNone StopReason = ""
	// StopStale means that the Job has been requeued. The worker may no longer write its status.
	StopStale StopReason = "Stale"
	// StopDeleted means that the Job is deleted.
	StopDeleted StopReason = "Deleted"
	// StopSuspended means that the Job is suspended, or that its parallelism is 0.
	StopSuspended StopReason = "Suspended"
	// StopDeadlineExceeded means that the Job has been active for longer than spec.activeDeadlineSeconds.
	StopDeadlineExceeded StopReason = "DeadlineExceeded"
)

// GetStopReason returns why attempt must be stopped. job is nil if it does not exist.
func GetStopReason(job *batchv1.Job, attempt Attempt, now time.Time) StopReason {
	switch {
	case job == nil || job.UID != attempt.JobUID || job.DeletionTimestamp != nil:
		return StopDeleted
	case !isActiveAttempt(job, attempt):
		return StopStale
	case isPastDeadline(job, now):
		return StopDeadlineExceeded
	case isSuspended(job) || ptr.Deref(job.Spec.Parallelism, 1) == 0:
		return StopSuspended
	default:
		return StopNone
	}
}
