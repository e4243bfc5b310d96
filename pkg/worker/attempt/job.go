package attempt

import (
	"context"
	"errors"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/core/workerjob"
)

// claimJob claims the Job if its spec still has generation, and returns the API server's JSON of it. After an error
// other than workerjob.ErrNotClaimable the claim may have been committed, and the worker then calls Release.
func (a *Attempt) claimJob(ctx context.Context, generation int64) (encodedJob []byte, err error) {
	state := a.State()
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var job *batchv1.Job
		job, encodedJob, err = a.deps.Cluster.GetJob(ctx, state.NamespacedName())
		if err != nil {
			return err
		}
		if job == nil || job.UID != state.JobUID || job.Generation != generation || a.State().Stop != nil {
			return workerjob.ErrNotClaimable
		}
		claimed, token, err := workerjob.Claim(job, a.deps.Cluster.WorkerName(), time.Now())
		if err != nil {
			return err
		}
		if err := a.deps.Cluster.UpdateJobStatus(ctx, claimed); err != nil {
			return err
		}
		a.updateState(func(state *State) { state.Number = token.Number })
		return nil
	})
	return encodedJob, err
}

// getJob reads the Job from the API server. The Job is nil if it does not exist, or if the worker's rights in its
// namespace are revoked.
func (a *Attempt) getJob(ctx context.Context) (*batchv1.Job, error) {
	state := a.State()
	job, _, err := a.deps.Cluster.GetJob(ctx, state.NamespacedName())
	if apierrors.IsForbidden(err) && a.deps.Cluster.IsRevoked(state.Namespace) {
		return nil, nil
	}
	return job, err
}

// updateJob applies transition to the current Job, and writes the status. The error is workerjob.ErrStaleAttempt if the
// Job no longer exists, or has another attempt.
func (a *Attempt) updateJob(ctx context.Context, transition func(*batchv1.Job) (*batchv1.Job, error)) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		job, err := a.getJob(ctx)
		if err != nil {
			return err
		}
		if job == nil {
			return workerjob.ErrStaleAttempt
		}
		updated, err := transition(job)
		if err != nil {
			return err
		}
		return a.deps.Cluster.UpdateJobStatus(ctx, updated)
	})
	if apierrors.IsNotFound(err) {
		return workerjob.ErrStaleAttempt
	}
	return err
}

// writeResult ends the attempt in the Job's status. It writes nothing, and returns no error, if the attempt is stale.
func (a *Attempt) writeResult(ctx context.Context, result workerjob.Result) (isWritten bool, err error) {
	token := a.getToken()
	err = a.updateJob(ctx, func(job *batchv1.Job) (*batchv1.Job, error) { return workerjob.Finish(job, token, result, time.Now()) })
	if errors.Is(err, workerjob.ErrStaleAttempt) {
		a.logger.V(1).Info("Discarding the result of an attempt that has ended already", "attempt", token.Number)
		return false, nil
	}
	return err == nil, err
}

// watchJob stops the container when the Job requires that, and reports the container as ready, until ctx ends.
func (a *Attempt) watchJob(ctx context.Context) {
	state := a.State()
	if !slices.Contains(a.deps.Config.Namespaces, state.Namespace) {
		a.RequestStop("the worker's configuration no longer lists the namespace")
		return
	}
	// lastJob keeps the deadline known while neither the cache nor the API server has the Job.
	var lastJob *batchv1.Job
	ticker := time.NewTicker(retryInterval)
	defer ticker.Stop()
	for {
		if job, isKnown := a.findJob(ctx); isKnown || lastJob != nil {
			if isKnown {
				lastJob = job
			}
			if err := a.syncJob(ctx, lastJob); err != nil {
				a.logger.V(1).Info("Failed to synchronize with the Job; retrying", "err", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-a.jobChanged:
		case <-ticker.C:
		}
	}
}

// findJob returns the Job from the cache, or from the API server if the cache has not listed its namespace. The cache
// never lists a namespace in which the worker has lost its rights.
func (a *Attempt) findJob(ctx context.Context) (job *batchv1.Job, isKnown bool) {
	state := a.State()
	if job, isKnown := a.deps.Cluster.FindJob(state.NamespacedName()); isKnown {
		return job, true
	}
	job, err := a.getJob(ctx)
	return job, err == nil
}

// syncJob is one iteration of watchJob. job is from findJob, and is nil if that found no such Job.
func (a *Attempt) syncJob(ctx context.Context, job *batchv1.Job) error {
	state := a.State()
	token := a.getToken()
	reason := workerjob.GetStopReason(job, token, time.Now())
	if reason == workerjob.StopStale || reason == workerjob.StopDeleted {
		if state.Stop != nil && state.Stop.Reason == reason {
			return nil
		}
		// The cache may be older than the claim.
		var err error
		if job, err = a.getJob(ctx); err != nil {
			return err
		}
		reason = workerjob.GetStopReason(job, token, time.Now())
	}

	if reason != workerjob.StopNone {
		a.setStop(reason, describeStopReason(reason))
		return nil
	}
	if !state.IsRunning || ptr.Deref(job.Status.Ready, 0) > 0 {
		return nil
	}
	return a.updateJob(ctx, func(job *batchv1.Job) (*batchv1.Job, error) { return workerjob.MarkRunning(job, token) })
}

func describeStopReason(reason workerjob.StopReason) string {
	switch reason {
	case workerjob.StopStale:
		return "the Job was requeued while the worker was unavailable"
	case workerjob.StopDeleted:
		return "the Job was deleted, or the worker may no longer read it"
	case workerjob.StopSuspended:
		return "the Job was suspended"
	case workerjob.StopDeadlineExceeded:
		return "the Job exceeded activeDeadlineSeconds"
	default:
		return string(reason)
	}
}
