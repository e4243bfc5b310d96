package workerjob_test

import (
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/workerjob"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestAttemptJobNameIsValidLabelValue(t *testing.T) {
	job := newJob()
	job.Name = strings.Repeat("a", 63)
	name := workerjob.NewAttemptJob(job, workerjob.Attempt{Number: 12}).Name
	RequireNoError(t, CheckValue("length", len(name), 63), CheckContains(name, "-attempt-12"))
}

func TestFailureOfAttemptJobIsCopied(t *testing.T) {
	expectedByReason := map[string]string{
		batchv1.JobReasonBackoffLimitExceeded: "active=0 succeeded=0 failed=1",
		batchv1.JobReasonPodFailurePolicy:     "active=0 succeeded=0 failed=1 PodFailurePolicy",
	}
	for reason, expected := range expectedByReason {
		t.Run(reason, func(t *testing.T) {
			attemptJob := workerjob.NewAttemptJob(newJob(), workerjob.Attempt{Number: 1})
			attemptJob.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue, Reason: reason}}

			job := runAttempt(t, newJob(), workerjob.GetAttemptResult(attemptJob), newTime(0))

			RequireNoError(t,
				CheckEqual(summarizeStatus(job), expected),
				CheckContains(workerjob.GetLogs(job), "kubectl logs -n lab job/train-attempt-1"))
		})
	}
}
