package admissioncheck

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

// Jobs and GPUWorkers are read on demand, so that a cluster without a flavor for workers has no further watch.
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get
// +kubebuilder:rbac:groups=berth.sh,resources=gpuworkers,verbs=list

const (
	// workerPollPeriod is how often the Job of a Workload that is admitted to workers is read.
	workerPollPeriod = 3 * time.Second
	// workerStatusTimeout is how long a check stays Pending for a busy worker. Kueue reuses the quota of a finished Job
	// before the worker has reported the free VRAM.
	workerStatusTimeout = 5 * time.Second
)

// workerLister lists GPUWorkers from the API server.
type workerLister interface {
	List(ctx context.Context, options metav1.ListOptions) (*v1alpha1.GPUWorkerList, error)
}

// isAssignedToWorkers reports whether workload has quota in a flavor that represents workers.
func (c *controller) isAssignedToWorkers(workload *kueue.Workload) bool {
	return kueueworkload.HasQuota(workload) && kueueworkload.FindWorkerLabels(workload, c.getFlavor) != nil
}

// evaluateWorkerWorkload decides the Pending check of a Workload that is assigned to workers. It reserves nothing,
// since each worker decides for itself which Jobs it claims.
func (c *controller) evaluateWorkerWorkload(ctx context.Context, workload *kueue.Workload) error {
	job, err := c.findWorkerJob(ctx, workload)
	if err != nil {
		return err
	}
	if job == nil {
		return c.retryWorkerWorkload(ctx, workload,
			"The flavor represents workers, which run only Jobs whose spec.managedBy is "+v1alpha1.WorkerManagedBy+".")
	}
	availability, message, err := c.checkWorkers(ctx, workload, job)
	if err != nil {
		return c.handleLoadError(ctx, workload, err)
	}
	reservedAt := meta.FindStatusCondition(workload.Status.Conditions, kueue.WorkloadQuotaReserved).LastTransitionTime
	switch {
	case availability == workerjob.Available:
		update := checkUpdate{state: kueue.CheckStateReady, message: message, endReason: kueueworkload.ReasonAssignedToWorkers}
		_, err := c.updateCheck(ctx, workload, update)
		return err
	case availability == workerjob.Busy && c.Clock.Since(reservedAt.Time) < workerStatusTimeout:
		return nil
	default:
		return c.retryWorkerWorkload(ctx, workload, message)
	}
}

// trackWorkerWorkload returns an admitted Workload to its queue if no worker is going to claim its Job, so that Kueue
// can assign another flavor. It never evicts a Job that is claimed.
func (c *controller) trackWorkerWorkload(ctx context.Context, workload *kueue.Workload) error {
	job, err := c.findWorkerJob(ctx, workload)
	if err != nil || job == nil || !workerjob.IsQueued(job, c.Clock.Now()) {
		return err
	}
	availability, message, err := c.checkWorkers(ctx, workload, job)
	if err != nil {
		return err
	}
	if availability == workerjob.Unavailable {
		return c.retryWorkerWorkload(ctx, workload, message)
	}
	queuedSince := kueueworkload.GetQueuedSince(job, c.getCheckState(workload).LastTransitionTime.Time)
	if c.Clock.Since(queuedSince) < c.ReservationTimeout {
		return nil
	}
	return c.retryWorkerWorkload(ctx, workload,
		fmt.Sprintf("No worker claimed the Job within %s. See kubectl berth explain job/%s.", c.ReservationTimeout, job.Name))
}

// findWorkerJob returns the owner of workload, or nil if that is not an existing worker Job.
func (c *controller) findWorkerJob(ctx context.Context, workload *kueue.Workload) (*batchv1.Job, error) {
	owner := metav1.GetControllerOfNoCopy(workload)
	if owner == nil || owner.APIVersion != batchv1.SchemeGroupVersion.String() || owner.Kind != "Job" {
		return nil, nil
	}
	job, err := c.Client.BatchV1().Jobs(workload.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("getting Job %q: %w", owner.Name, err)
	}
	if job.UID != owner.UID || !workerjob.IsManaged(job) {
		return nil, nil
	}
	return job, nil
}

func (c *controller) checkWorkers(ctx context.Context, workload *kueue.Workload, job *batchv1.Job) (workerjob.Availability, string, error) {
	demand, err := workerjob.NewDemand(job.Namespace, &job.Spec.Template)
	if err != nil {
		return "", "", fmt.Errorf("the pod template: %w", err)
	}
	demand.NodeSelector = labels.Merge(demand.NodeSelector, kueueworkload.FindWorkerLabels(workload, c.getFlavor))
	workers, err := c.workers.List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", "", fmt.Errorf("listing GPUWorkers: %w", err)
	}
	availability, message := kueueworkload.CheckWorkers(workers.Items, demand)
	return availability, message, nil
}

func (c *controller) retryWorkerWorkload(ctx context.Context, workload *kueue.Workload, message string) error {
	return c.requestRetry(ctx, workload, message, computeRetryDelay(c.getCheckState(workload), firstRetryDelay, c.MaxRetryDelay))
}
