package workers

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/workerjob"
)

// spec.managedBy is immutable, so Kubernetes' Job controller never runs a worker Job. When Kueue admits one to the
// cluster's nodes, each attempt therefore runs as a dependent Job whose result is copied back, as in MultiKueue. The
// right to create those Jobs is not in the controller's role: a RoleBinding to berth-attempt-jobs grants it for one
// namespace.

// createRetryPeriod is the delay after the API server has rejected the creation of an attempt's Job.
const createRetryPeriod = 10 * time.Second

// reconcileClusterAttempt creates, follows or stops the Job that runs attempt.
func (r *Reconciler) reconcileClusterAttempt(ctx context.Context, job *batchv1.Job, attempt workerjob.Attempt) (reconcile.Result, error) {
	attemptJob, err := r.findAttemptJob(ctx, job, attempt)
	if err != nil {
		return reconcile.Result{}, err
	}
	now := r.clock.Now()
	stopReason := workerjob.GetStopReason(job, attempt, now)
	deadline, _ := workerjob.GetDeadline(job)
	switch {
	case stopReason == workerjob.StopDeleted:
		// The garbage collector deletes or orphans attemptJob, as the deletion requested.
		return reconcile.Result{}, nil
	case attemptJob == nil && stopReason != workerjob.StopNone:
		return reconcile.Result{}, r.finishAttempt(ctx, job, attempt, workerjob.Result{Outcome: workerjob.OutcomeInterrupted, Message: string(stopReason)})
	case attemptJob == nil:
		return r.createAttemptJob(ctx, job, attempt)
	case workerjob.IsFinished(attemptJob):
		return reconcile.Result{}, r.finishAttempt(ctx, job, attempt, workerjob.GetAttemptResult(attemptJob))
	case attemptJob.DeletionTimestamp != nil:
		return requeueAtEarliest(now, deadline), nil
	case stopReason != workerjob.StopNone || ptr.Deref(attemptJob.Spec.Suspend, false):
		// With foreground deletion, the attempt stays active and keeps its quota until its pod has terminated. Kueue
		// suspends a dependent Job when it evicts the owner, and never resumes it.
		err := r.client.Delete(ctx, attemptJob, client.PropagationPolicy(metav1.DeletePropagationForeground), client.Preconditions{UID: &attemptJob.UID})
		return reconcile.Result{}, ignoreConcurrentChange(err)
	case ptr.Deref(attemptJob.Status.Ready, 0) > 0 && ptr.Deref(job.Status.Ready, 0) == 0:
		running, err := workerjob.MarkRunning(job, attempt)
		if err != nil {
			return reconcile.Result{}, err
		}
		return reconcile.Result{}, r.updateJobStatus(ctx, running)
	default:
		return requeueAtEarliest(now, deadline), nil
	}
}

// findAttemptJob returns the Job that runs attempt, or nil if the API server confirms that there is none.
func (r *Reconciler) findAttemptJob(ctx context.Context, job *batchv1.Job, attempt workerjob.Attempt) (*batchv1.Job, error) {
	key := client.ObjectKey{Namespace: job.Namespace, Name: objectname.ForAttemptJob(job.Name, attempt.Number)}
	for _, reader := range []client.Reader{r.client, r.apiReader} {
		attemptJob := &batchv1.Job{}
		err := reader.Get(ctx, key, attemptJob)
		if client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("getting Job %s: %w", key, err)
		}
		if err == nil && metav1.IsControlledBy(attemptJob, job) {
			return attemptJob, nil
		}
	}
	return nil, nil
}

func (r *Reconciler) createAttemptJob(ctx context.Context, job *batchv1.Job, attempt workerjob.Attempt) (reconcile.Result, error) {
	if err := workerjob.ValidateSpec(job); err != nil {
		return reconcile.Result{}, r.finishAttempt(ctx, job, attempt, workerjob.Result{Outcome: workerjob.OutcomeRejected, Message: err.Error()})
	}
	// An outdated cache must not restart an attempt that has ended.
	var current batchv1.Job
	if err := r.apiReader.Get(ctx, client.ObjectKeyFromObject(job), &current); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if current.ResourceVersion != job.ResourceVersion {
		return reconcile.Result{}, nil
	}

	attemptJob := workerjob.NewAttemptJob(job, attempt)
	if err := r.client.Create(ctx, attemptJob); err != nil {
		advice := ""
		if apierrors.IsForbidden(err) {
			advice = "; the namespace needs a RoleBinding of the ClusterRole berth-attempt-jobs to berth-controller"
		}
		r.recorder.Eventf(job, nil, corev1.EventTypeWarning, "FailedCreate", "CreateJob", "Cannot run on the cluster's nodes: %v%s", err, advice)
		return reconcile.Result{RequeueAfter: createRetryPeriod}, nil
	}
	r.recorder.Eventf(job, attemptJob, corev1.EventTypeNormal, "SuccessfulCreate", "CreateJob",
		"Attempt %d runs on the cluster's nodes as Job %s", attempt.Number, attemptJob.Name)
	return reconcile.Result{}, nil
}

func (r *Reconciler) finishAttempt(ctx context.Context, job *batchv1.Job, attempt workerjob.Attempt, result workerjob.Result) error {
	finished, err := workerjob.Finish(job, attempt, result, r.clock.Now())
	if err != nil {
		return err
	}
	return r.updateJobStatus(ctx, finished)
}
