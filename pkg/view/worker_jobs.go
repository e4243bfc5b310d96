package view

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/workerjob"
)

// WorkerJobState summarizes the status of a Job whose spec.managedBy is berth.sh/worker.
type WorkerJobState string

// The states of a worker Job.
const (
	WorkerJobSuspended WorkerJobState = "Suspended"
	WorkerJobQueued    WorkerJobState = "Queued"
	WorkerJobActive    WorkerJobState = "Active"
	WorkerJobComplete  WorkerJobState = "Complete"
	WorkerJobFailed    WorkerJobState = "Failed"
)

// WorkerJobExplanation says where a worker Job runs, why it waits, or why it failed.
type WorkerJobExplanation struct {
	metav1.TypeMeta `json:",inline"`
	// Namespace is the Job's namespace.
	Namespace string `json:"namespace"`
	// Name is the Job's name.
	Name string `json:"name"`
	// State is Suspended, Queued, Active, Complete or Failed.
	State WorkerJobState `json:"state"`
	// Message gives the cause of the state in a sentence.
	Message string `json:"message"`
	// LastAttempt is the outcome of the attempt that ended last, unless another is active.
	LastAttempt string `json:"lastAttempt,omitempty"`
	// Workers says for each worker whether it could start the Job. It is set while the Job waits.
	Workers []WorkerResult `json:"workers,omitempty"`
	// Logs is the end of the log of the last failed attempt.
	Logs string `json:"logs,omitempty"`
}

// WorkerResult says whether one worker could start a Job.
type WorkerResult struct {
	// Worker is the GPUWorker's name.
	Worker string `json:"worker"`
	// Message completes a sentence whose subject is the worker.
	Message string `json:"message"`
}

// ExplainWorkerJob explains a Job whose spec.managedBy is berth.sh/worker. It returns nil for any other Job.
func (r *Reader) ExplainWorkerJob(ctx context.Context, namespace, name string, now time.Time) (*WorkerJobExplanation, error) {
	job, err := r.clients.Kubernetes.BatchV1().Jobs(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("getting Job %q: %w", name, err)
	}
	if !workerjob.IsManaged(job) {
		return nil, nil
	}
	explanation := &WorkerJobExplanation{
		TypeMeta:  NewReportMeta("WorkerJobExplanation"),
		Namespace: namespace,
		Name:      name,
		Logs:      workerjob.GetLogs(job),
	}
	explanation.State, explanation.Message = describeWorkerJob(job, now)
	if claim := workerjob.FindCondition(job, v1alpha1.JobClaimed); claim != nil && claim.Status != corev1.ConditionTrue {
		explanation.LastAttempt = claim.Reason + ", " + claim.Message
	}
	if explanation.State != WorkerJobQueued && explanation.State != WorkerJobSuspended {
		return explanation, nil
	}

	if explanation.State == WorkerJobSuspended {
		workloads, err := r.listPendingWorkloads(ctx, namespace)
		if err != nil {
			return nil, err
		}
		for index := range workloads {
			if queued := &workloads[index]; metav1.IsControlledBy(queued, job) {
				explanation.Message = "spec.suspend is true. " + describePendingAdmission(queued)
			}
		}
	}

	workers, err := r.listWorkers(ctx)
	switch {
	case apierrors.IsForbidden(err):
		explanation.Message += " To see the state of the workers, you need the ClusterRole berth-viewer."
	case err != nil:
		return nil, err
	case len(workers) == 0:
		explanation.Message += " The cluster has no GPUWorker; create one with kubectl berth create-worker."
	case !workerjob.IsAdmittedToCluster(job):
		explanation.Workers = listWorkerResults(job, workers)
	}
	return explanation, nil
}

func describeWorkerJob(job *batchv1.Job, now time.Time) (state WorkerJobState, message string) {
	attempt, isClaimed := workerjob.GetActiveAttempt(job)
	failed := workerjob.FindCondition(job, batchv1.JobFailed)
	switch {
	case failed != nil && failed.Status == corev1.ConditionTrue:
		return WorkerJobFailed, failed.Reason + ": " + failed.Message
	case workerjob.IsFinished(job):
		return WorkerJobComplete, "The Job has completed."
	case isClaimed && attempt.Worker == workerjob.ClusterWorker:
		return WorkerJobActive, fmt.Sprintf("Kueue assigned the cluster's nodes, so attempt %d runs as Job %s. If that Job does not exist, "+
			"see the events of this one.", attempt.Number, objectname.ForAttemptJob(job.Name, attempt.Number))
	case isClaimed && ptr.Deref(job.Status.Ready, 0) == 0:
		return WorkerJobActive, fmt.Sprintf("Worker %s is starting attempt %d.", attempt.Worker, attempt.Number)
	case isClaimed:
		return WorkerJobActive, fmt.Sprintf("Worker %s runs attempt %d.", attempt.Worker, attempt.Number)
	case ptr.Deref(job.Spec.Suspend, false):
		return WorkerJobSuspended, "spec.suspend is true. If Kueue manages the Job, its Workload's status says why it is not admitted."
	case ptr.Deref(job.Spec.Parallelism, 1) == 0:
		return WorkerJobSuspended, "spec.parallelism is 0."
	case now.Before(workerjob.GetRetryTime(job)):
		return WorkerJobQueued, "The backoff after a failed attempt ends at " + workerjob.GetRetryTime(job).UTC().Format(time.RFC3339) + "."
	case workerjob.IsAdmittedToCluster(job):
		return WorkerJobQueued, "Kueue assigned the cluster's nodes, and berth-controller has not started the attempt."
	default:
		return WorkerJobQueued, "No worker has claimed the Job."
	}
}

// listWorkerResults prefers the cause that a Ready worker reports to the estimate from its free VRAM.
func listWorkerResults(job *batchv1.Job, workers []v1alpha1.GPUWorker) []WorkerResult {
	demand, demandErr := workerjob.NewDemand(job.Namespace, &job.Spec.Template)
	var results []WorkerResult
	for index := range workers {
		worker := &workers[index]
		if demandErr != nil {
			results = append(results, WorkerResult{Worker: worker.Name, Message: "would reject the request: " + demandErr.Error()})
			continue
		}
		availability, message := workerjob.CheckAvailability(worker, demand)
		for _, skipped := range worker.Status.SkippedJobs {
			if skipped.UID == job.UID && availability != workerjob.Unavailable {
				message = "does not start it: " + skipped.Message
			}
		}
		results = append(results, WorkerResult{Worker: worker.Name, Message: message})
	}
	return results
}

// ListUnclaimedWorkerJobs returns the Jobs that wait for a worker. An empty namespace selects all namespaces.
func (r *Reader) ListUnclaimedWorkerJobs(ctx context.Context, namespace string, now time.Time) ([]batchv1.Job, error) {
	jobs, err := listAll[batchv1.Job](ctx, "jobs", r.clients.Kubernetes.BatchV1().Jobs(namespace).List)
	return slices.DeleteFunc(jobs, func(job batchv1.Job) bool { return !workerjob.IsClaimable(&job, now) }), err
}

// ExplainWorkerCronJob explains the latest Job of a CronJob. It returns nil unless that is a worker Job.
func (r *Reader) ExplainWorkerCronJob(ctx context.Context, namespace, name string, now time.Time) (*WorkerJobExplanation, error) {
	jobs, err := listAll[batchv1.Job](ctx, "jobs", r.clients.Kubernetes.BatchV1().Jobs(namespace).List)
	jobs = slices.DeleteFunc(jobs, func(job batchv1.Job) bool {
		owner := metav1.GetControllerOf(&job)
		return owner == nil || owner.Kind != "CronJob" || owner.Name != name
	})
	if err != nil || len(jobs) == 0 {
		return nil, err
	}
	latest := slices.MaxFunc(jobs, func(a, b batchv1.Job) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return r.ExplainWorkerJob(ctx, latest.Namespace, latest.Name, now)
}
