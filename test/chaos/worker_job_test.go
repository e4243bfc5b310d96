package chaos

import (
	"context"
	"errors"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/core/workerjob"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// workerPair makes the API requests of two workers. `make test-worker` kills and disconnects the real program.
type workerPair struct {
	disconnected *harness.WorkerClient
	successor    *harness.WorkerClient
}

func newWorkerPair(c *harness.Cluster, namespace string) workerPair {
	return workerPair{
		disconnected: c.NewWorkerClient("disconnected", namespace),
		successor:    c.NewWorkerClient("successor", namespace),
	}
}

// runRequeuedJob lets the Lease of a worker expire during an attempt. The Job must pass to the other worker, reject the
// result of the first attempt, and count one completion and no failure.
func (p workerPair) runRequeuedJob(r *round) {
	success := workerjob.Result{Outcome: workerjob.OutcomeSucceeded}
	job := NewWorkerJob(r.newPod("job", "vram=4Gi"))
	job.Labels = map[string]string{roundLabel: r.name}
	r.createObject(job)

	p.disconnected.RenewLease(time.Hour)
	staleAttempt := claimJob(r, p.disconnected, job)
	staleResult, err := workerjob.Finish(job, staleAttempt, success, time.Now())
	r.checkStep("preparing the result of the first attempt", err)
	p.disconnected.RenewLease(time.Second)

	attempt := claimJob(r, p.successor, job)
	r.checkStep("claiming the requeued Job", CheckValue("attempt number", attempt.Number, 2))
	r.retryStep("waiting for the rejection of the stale result", func(ctx context.Context) error {
		// Without a resourceVersion, only the admission policy prevents the write.
		staleResult.ResourceVersion = ""
		return CheckErrorContains(p.disconnected.Status().Update(ctx, staleResult), "claimed by "+attempt.String())
	})

	updateJobStatus(r, p.successor, job, "finishing the second attempt", workerjob.IsFinished, func() (*batchv1.Job, error) {
		return workerjob.Finish(job, attempt, success, time.Now())
	})
	r.checkStep("counting the results", errors.Join(
		CheckValue("count of completions", job.Status.Succeeded, 1),
		CheckValue("count of failures", job.Status.Failed, 0),
	))
}

// claimJob waits until worker has claimed job, and updates job to the stored object.
func claimJob(r *round, worker *harness.WorkerClient, job *batchv1.Job) workerjob.Attempt {
	isClaimed := func(job *batchv1.Job) bool {
		attempt, exists := workerjob.GetActiveAttempt(job)
		return exists && attempt.Worker == worker.Name
	}
	updateJobStatus(r, worker, job, "claiming the Job for "+worker.Name, isClaimed, func() (*batchv1.Job, error) {
		claimed, _, err := workerjob.Claim(job, worker.Name, time.Now())
		return claimed, err
	})
	attempt, _ := workerjob.GetActiveAttempt(job)
	return attempt
}

// updateJobStatus reads job, and writes the result of transition until the stored Job satisfies isDone. A write whose
// response is lost is therefore not repeated.
func updateJobStatus(
	r *round, worker *harness.WorkerClient, job *batchv1.Job, description string,
	isDone func(*batchv1.Job) bool, transition func() (*batchv1.Job, error),
) {
	r.retryStep(description, func(ctx context.Context) error {
		if err := worker.Get(ctx, client.ObjectKeyFromObject(job), job); err != nil || isDone(job) {
			return err
		}
		updated, err := transition()
		if err != nil {
			return err
		}
		if err := worker.Status().Update(ctx, updated); err != nil {
			return err
		}
		*job = *updated
		return nil
	})
}
