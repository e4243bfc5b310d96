package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workerjob"
)

// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;list;watch
// +kubebuilder:rbac:groups=batch,resources=jobs/status,verbs=update

// leasePollPeriod is how often the cached Lease of a claimed Job's worker is read. The Lease may be deleted or shortened
// before it expires.
const leasePollPeriod = 2 * time.Second

// reasonNamespaceRemoved is the reason of the event about a Job for which hasAbandonedJob is true.
const reasonNamespaceRemoved = "NamespaceRemoved"

// TrimJob is the transform of the Job informer. It keeps only the identity of a Job that the Reconciler ignores.
func TrimJob(object any) (any, error) {
	job, isJob := object.(*batchv1.Job)
	if !isJob {
		return object, nil
	}
	if !workerjob.IsManaged(job) && !isAttemptJob(job) {
		identity := metav1.ObjectMeta{Namespace: job.Namespace, Name: job.Name, UID: job.UID, ResourceVersion: job.ResourceVersion}
		return &batchv1.Job{ObjectMeta: identity}, nil
	}
	job.ManagedFields = nil
	return job, nil
}

func isAttemptJob(job *batchv1.Job) bool {
	return metav1.HasLabel(job.ObjectMeta, v1alpha1.LabelAttempt) && metav1.GetControllerOfNoCopy(job) != nil
}

// mapJobToWorkerJob returns job if it is a worker Job, and its owner if it runs an attempt of one.
func mapJobToWorkerJob(_ context.Context, job *batchv1.Job) []reconcile.Request {
	key := client.ObjectKeyFromObject(job)
	switch {
	case workerjob.IsManaged(job):
		return []reconcile.Request{{NamespacedName: key}}
	case isAttemptJob(job):
		key.Name = metav1.GetControllerOfNoCopy(job).Name
		return []reconcile.Request{{NamespacedName: key}}
	default:
		return nil
	}
}

// ReconcileJob makes the next transition of a worker Job, unless a live worker has claimed it.
func (r *Reconciler) ReconcileJob(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	job := &batchv1.Job{}
	if err := r.client.Get(ctx, request.NamespacedName, job); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if !workerjob.IsManaged(job) || workerjob.IsFinished(job) {
		return reconcile.Result{}, nil
	}
	attempt, isClaimed := workerjob.GetActiveAttempt(job)
	switch {
	case !isClaimed:
		return r.reconcileUnclaimedJob(ctx, job)
	case attempt.Worker == workerjob.ClusterWorker:
		return r.reconcileClusterAttempt(ctx, job, attempt)
	default:
		return r.reconcileWorkerAttempt(ctx, job, attempt)
	}
}

func (r *Reconciler) reconcileUnclaimedJob(ctx context.Context, job *batchv1.Job) (reconcile.Result, error) {
	now := r.clock.Now()
	claimed, _, err := workerjob.Claim(job, workerjob.ClusterWorker, now)
	if err == nil {
		return reconcile.Result{}, r.updateJobStatus(ctx, claimed)
	}
	if !errors.Is(err, workerjob.ErrNotClaimable) {
		return reconcile.Result{}, err
	}
	if updated := workerjob.SyncUnclaimed(job, now); updated != nil {
		return reconcile.Result{}, r.updateJobStatus(ctx, updated)
	}
	deadline, _ := workerjob.GetDeadline(job)
	return requeueAtEarliest(now, deadline, workerjob.GetRetryTime(job)), nil
}

// reconcileWorkerAttempt requeues job once its worker can no longer end attempt.
func (r *Reconciler) reconcileWorkerAttempt(ctx context.Context, job *batchv1.Job, attempt workerjob.Attempt) (reconcile.Result, error) {
	// A loss is confirmed with the API server, because the cache may show the claim before the worker's preceding writes.
	var reason, message string
	for _, reader := range []client.Reader{r.client, r.apiReader} {
		lease, err := r.observeLease(ctx, reader, attempt.Worker)
		if err != nil {
			return reconcile.Result{}, err
		}
		var worker v1alpha1.GPUWorker
		if err := reader.Get(ctx, client.ObjectKey{Name: attempt.Worker}, &worker); client.IgnoreNotFound(err) != nil {
			return reconcile.Result{}, fmt.Errorf("getting GPUWorker %s: %w", attempt.Worker, err)
		}
		switch now := r.clock.Now(); {
		case !now.Before(lease.ExpiresAt):
			reason = v1alpha1.ReasonLeaseExpired
			message = fmt.Sprintf("the Lease of worker %s expired", attempt.Worker)
		case hasAbandonedJob(&worker, job):
			reason = reasonNamespaceRemoved
			message = fmt.Sprintf("worker %s no longer runs Jobs of namespace %s", attempt.Worker, job.Namespace)
		default:
			return requeueAtEarliest(now, lease.ExpiresAt, now.Add(leasePollPeriod)), nil
		}
	}
	requeued, err := workerjob.Finish(job, attempt, workerjob.Result{Outcome: workerjob.OutcomeInterrupted, Message: message}, r.clock.Now())
	if err != nil {
		return reconcile.Result{}, err
	}
	if err := r.client.Status().Update(ctx, requeued); err != nil {
		return reconcile.Result{}, ignoreConcurrentChange(err)
	}
	r.recorder.Eventf(job, nil, corev1.EventTypeWarning, reason, "Requeue",
		"Attempt %d ended without using a retry, because %s", attempt.Number, message)
	return reconcile.Result{}, nil
}

// hasAbandonedJob reports whether worker lists neither job nor its namespace. Such a worker keeps renewing its Lease, but
// may have lost the right to release its claim.
func hasAbandonedJob(worker *v1alpha1.GPUWorker, job *batchv1.Job) bool {
	isRunning := slices.ContainsFunc(worker.Status.Jobs, func(running v1alpha1.WorkerJob) bool { return running.UID == job.UID })
	return !isRunning && !slices.Contains(worker.Status.Namespaces, job.Namespace)
}

func (r *Reconciler) updateJobStatus(ctx context.Context, job *batchv1.Job) error {
	return ignoreConcurrentChange(r.client.Status().Update(ctx, job))
}

// requeueAtEarliest returns a result that requeues at the first of times that is after now, if there is one.
func requeueAtEarliest(now time.Time, times ...time.Time) reconcile.Result {
	var result reconcile.Result
	for _, candidate := range times {
		delay := candidate.Sub(now)
		if delay > 0 && (result.RequeueAfter == 0 || delay < result.RequeueAfter) {
			result.RequeueAfter = delay
		}
	}
	return result
}
