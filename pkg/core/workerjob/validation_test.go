package workerjob_test

import (
	"context"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/kubernetes/pkg/apis/batch"
	batchconversion "k8s.io/kubernetes/pkg/apis/batch/v1"
	jobregistry "k8s.io/kubernetes/pkg/registry/batch/job"
	"pgregory.net/rapid"

	"github.com/berth-sh/berth/pkg/core/workerjob"
	. "github.com/berth-sh/berth/test/fixture"
)

// requireValidStatusUpdate applies the API server's own validation of the status subresource.
func requireValidStatusUpdate(t *rapid.T, oldJob, newJob *batchv1.Job) {
	var oldInternal, newInternal batch.Job
	RequireNoError(t,
		batchconversion.Convert_v1_Job_To_batch_Job(oldJob, &oldInternal, nil),
		batchconversion.Convert_v1_Job_To_batch_Job(newJob, &newInternal, nil))
	RequireNoError(t, jobregistry.StatusStrategy.ValidateUpdate(context.Background(), &newInternal, &oldInternal).ToAggregate())

	// Later releases exempt the resumption of a Job from this rule, which Kubernetes 1.34 was released with.
	hasChangedStartTime := oldJob.Status.StartTime != nil && !equality.Semantic.DeepEqual(oldJob.Status.StartTime, newJob.Status.StartTime)
	if hasChangedStartTime && !*newJob.Spec.Suspend {
		t.Fatalf("startTime of an unsuspended Job changed from %v to %v", oldJob.Status.StartTime, newJob.Status.StartTime)
	}
}

func TestEveryTransitionPassesAPIServerValidation(t *testing.T) {
	outcomes := []workerjob.Outcome{
		workerjob.OutcomeSucceeded, workerjob.OutcomeFailed, workerjob.OutcomeInterrupted, workerjob.OutcomeRejected,
	}
	CheckProperty(t, 500, func(t *rapid.T) {
		job := newJob()
		job.ResourceVersion = "1"
		job.Spec.Suspend = new(rapid.Bool().Draw(t, "suspend"))
		job.Spec.Completions = new(rapid.Int32Range(0, 3).Draw(t, "completions"))
		job.Spec.BackoffLimit = new(rapid.Int32Range(0, 3).Draw(t, "backoffLimit"))
		job.Spec.ActiveDeadlineSeconds = new(rapid.Int64Range(1, 600).Draw(t, "activeDeadlineSeconds"))
		now := newTime(0)
		var attempts []workerjob.Attempt
		writeStatus := func(updated *batchv1.Job, err error) {
			if updated != nil && err == nil {
				requireValidStatusUpdate(t, job, updated)
				job = updated
			}
		}

		for range 40 {
			// The clocks of the workers and the controller differ, so time may step back.
			now = now.Add(time.Duration(rapid.IntRange(-20, 30).Draw(t, "clock step")) * time.Second)
			switch action := rapid.SampledFrom([]string{"claim", "run", "finish", "sync", "toggle suspend"}).Draw(t, "action"); {
			case action == "claim":
				claimed, attempt, err := workerjob.Claim(job, rapid.SampledFrom([]string{"a", "b"}).Draw(t, "worker"), now)
				writeStatus(claimed, err)
				if err == nil {
					attempts = append(attempts, attempt)
				}
			case action == "sync":
				writeStatus(workerjob.SyncUnclaimed(job, now), nil)
			case action == "toggle suspend":
				job.Spec.Suspend = new(!*job.Spec.Suspend)
				if *job.Spec.Suspend && !workerjob.IsFinished(job) && rapid.Bool().Draw(t, "Kueue resets startTime") {
					job.Status.StartTime = nil
				}
			case len(attempts) == 0:
			case action == "run":
				writeStatus(workerjob.MarkRunning(job, rapid.SampledFrom(attempts).Draw(t, "attempt")))
			default:
				result := workerjob.Result{Outcome: rapid.SampledFrom(outcomes).Draw(t, "outcome")}
				writeStatus(workerjob.Finish(job, rapid.SampledFrom(attempts).Draw(t, "attempt"), result, now))
			}
			if job.Status.Succeeded > *job.Spec.Completions {
				t.Fatalf("status.succeeded is %d, expected at most %d", job.Status.Succeeded, *job.Spec.Completions)
			}
		}
	})
}
