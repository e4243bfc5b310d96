package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/pkg/worker/attempt"
	"github.com/berth-sh/berth/pkg/worker/capacity"
	"github.com/berth-sh/berth/pkg/worker/jobspec"
)

const (
	// cacheLagDelay is how long a Job is skipped after an attempt, so that the cache can show the attempt's writes.
	cacheLagDelay = 200 * time.Millisecond
	// workerErrorDelay is how long a Job is skipped after the worker could not start it, as when a Secret is unreadable.
	workerErrorDelay = 10 * time.Second
)

// queuedJob is what the worker remembers about a Job that it may run.
type queuedJob struct {
	// spec and specErr are the result of jobspec.Parse for the Job at generation.
	generation int64
	spec       *jobspec.Spec
	specErr    error
	// workerErr is why the worker's last attempt did not start, or nil. No attempt begins before deferredUntil.
	workerErr     error
	deferredUntil time.Time
}

// candidate is a claimable Job.
type candidate struct {
	*queuedJob
	job *batchv1.Job
	// priorityClass is nil if the Job has none.
	priorityClass *schedulingv1.PriorityClass
}

func (c *candidate) getPriority() int32 {
	if c.priorityClass == nil {
		return 0
	}
	return c.priorityClass.Value
}

// deferJob delays the next attempt of a Job whose attempt has just ended with workerErr, which may be nil.
func (w *worker) deferJob(jobUID types.UID, workerErr error, now time.Time) {
	delay := cacheLagDelay
	if workerErr != nil {
		delay = workerErrorDelay
	}
	w.queue[jobUID] = &queuedJob{workerErr: workerErr, deferredUntil: now.Add(delay)}
}

// syncQueue begins an attempt for each Job that fits, and adds it to workstation. It returns the other claimable Jobs.
func (w *worker) syncQueue(ctx context.Context, workstation *capacity.Workstation, accepting metav1.Condition, now time.Time) []v1alpha1.SkippedJob {
	var skippedJobs []v1alpha1.SkippedJob
	var snapshot *state.NodeSnapshot
	for _, next := range w.listCandidates(ctx, now) {
		job := next.job
		var skipErr error
		switch {
		case now.Before(next.deferredUntil):
			skipErr = next.workerErr
		case next.specErr != nil:
			w.attempts[job.UID] = attempt.Reject(ctx, w.deps, w.newRecord(job, now), job.Generation, next.specErr)
		case accepting.Status != metav1.ConditionTrue:
			skipErr = errors.New(accepting.Message)
		default:
			if snapshot == nil {
				snapshot = workstation.BuildSnapshot()
			}
			if skipErr = w.launchIfFits(ctx, &next, workstation, snapshot, now); skipErr == nil {
				snapshot = nil
				// The error stays in the status while the next attempt runs.
				skipErr = next.workerErr
			}
		}
		if skipErr != nil && len(skippedJobs) < v1alpha1.MaxSkippedJobs {
			message := fmt.Sprintf("%.1000s", skipErr)
			skippedJobs = append(skippedJobs, v1alpha1.SkippedJob{Namespace: job.Namespace, Name: job.Name, UID: job.UID, Message: message})
		}
	}
	return skippedJobs
}

// listCandidates returns the Jobs that this worker may claim, by descending priority and then by age. It also releases
// each claim of this worker that has no attempt, and removes the Jobs that no longer wait from w.queue.
func (w *worker) listCandidates(ctx context.Context, now time.Time) []candidate {
	gpuWorker := w.deps.Cluster.FindWorker()
	priorityClasses, hasSynced := w.deps.Cluster.ListPriorityClasses()
	if gpuWorker == nil || !hasSynced || !w.hasAdopted || !w.deps.Cluster.IsConnected() {
		return nil
	}
	// The cached status may be that of an earlier configuration.
	currentWorker := &v1alpha1.GPUWorker{ObjectMeta: gpuWorker.ObjectMeta, Status: v1alpha1.GPUWorkerStatus{Labels: w.buildLabels()}}
	oldQueue := w.queue
	w.queue = map[types.UID]*queuedJob{}
	var candidates []candidate
	for _, job := range w.deps.Cluster.ListJobs() {
		claim, isClaimed := workerjob.GetActiveAttempt(job)
		isOwnClaim := isClaimed && claim.Worker == gpuWorker.Name
		// The controller ends a claim in a namespace that the published status does not list.
		isPublished := slices.Contains(gpuWorker.Status.Namespaces, job.Namespace)
		isWaiting := isPublished && workerjob.IsQueued(job, now) && workerjob.MatchesWorker(job.Spec.Template.Spec.NodeSelector, currentWorker)
		if w.attempts[job.UID] != nil || (!isOwnClaim && !isWaiting) {
			continue
		}
		queued := cmp.Or(oldQueue[job.UID], &queuedJob{})
		w.queue[job.UID] = queued
		if isOwnClaim && !now.Before(queued.deferredUntil) {
			record := w.newRecord(job, now)
			record.Number = claim.Number
			w.attempts[job.UID] = attempt.Release(ctx, w.deps, record)
		}
		if !workerjob.IsClaimable(job, now) {
			continue
		}
		if queued.generation != job.Generation {
			queued.generation = job.Generation
			queued.spec, queued.specErr = jobspec.Parse(job)
		}
		priorityClass := findPriorityClass(priorityClasses, job.Spec.Template.Spec.PriorityClassName)
		candidates = append(candidates, candidate{queuedJob: queued, job: job, priorityClass: priorityClass})
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(
			cmp.Compare(b.getPriority(), a.getPriority()),
			a.job.CreationTimestamp.Compare(b.job.CreationTimestamp.Time),
			cmp.Compare(a.job.Namespace, b.job.Namespace),
			cmp.Compare(a.job.Name, b.job.Name),
		)
	})
	return candidates
}

// findPriorityClass returns the class that the API server would give a pod with className, or nil.
func findPriorityClass(classes []*schedulingv1.PriorityClass, className string) *schedulingv1.PriorityClass {
	for _, class := range classes {
		if class.Name == className || (className == "" && class.GlobalDefault) {
			return class
		}
	}
	return nil
}

// launchIfFits begins an attempt of next and adds it to workstation, or returns why it does not.
func (w *worker) launchIfFits(ctx context.Context, next *candidate, workstation *capacity.Workstation, snapshot *state.NodeSnapshot, now time.Time) error {
	spec := next.spec
	if className := spec.Pod.Spec.PriorityClassName; className != "" && next.priorityClass == nil {
		return fmt.Errorf("spec.template.spec.priorityClassName: the PriorityClass %q does not exist", className)
	}
	if err := spec.CheckVolumes(w.deps.Config); err != nil {
		return err
	}
	grants, err := workstation.FindGrants(snapshot, spec.Request)
	if err != nil {
		return err
	}
	isClassPreemptible := next.priorityClass != nil && request.IsPreemptible(next.priorityClass.Annotations)
	record := w.newRecord(next.job, now)
	record.Grant.Grants = grants
	record.Grant.Preemptible = spec.Request.Flags.Preemptible || isClassPreemptible
	record.MilliCPURequest = spec.Request.HostResources.MilliCPU
	record.MemoryRequest = spec.Request.HostResources.Memory
	record.Priority = next.getPriority()
	record.GracePeriodSeconds = int64(spec.GracePeriod().Seconds())

	w.attempts[record.JobUID] = attempt.Launch(ctx, w.deps, record, spec, next.job.Generation)
	launched := attempt.State{Record: record}
	workstation.Allocations = append(workstation.Allocations, launched.Allocation())
	return nil
}

// newRecord returns the record of a new attempt of job, without grants.
func (w *worker) newRecord(job *batchv1.Job, now time.Time) attempt.Record {
	return attempt.Record{
		Namespace: job.Namespace,
		JobName:   job.Name,
		JobUID:    job.UID,
		Grant:     grant.Record{PodUID: attempt.NewPodUID(job.UID)},
		CreatedAt: now,
		BootID:    w.deps.BootID,
	}
}
