package workerjob_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	. "github.com/berth-sh/berth/test/fixture"
)

// newTime returns the time at an offset in seconds from the start of a test.
func newTime(seconds int) time.Time {
	return time.Date(2027, 1, 1, 0, 0, seconds, 0, time.UTC)
}

func newJob() *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: "lab", Name: "train", UID: "job-uid"},
		Spec:       batchv1.JobSpec{ManagedBy: new(v1alpha1.WorkerManagedBy), Parallelism: new(int32(1))},
	}
}

func claimJob(t *testing.T, job *batchv1.Job, workerName string, now time.Time) (*batchv1.Job, workerjob.Attempt) {
	t.Helper()
	claimed, attempt, err := workerjob.Claim(job, workerName, now)
	RequireNoError(t, err)
	return claimed, attempt
}

// runAttempt claims job and finishes the attempt at the same time.
func runAttempt(t *testing.T, job *batchv1.Job, result workerjob.Result, now time.Time) *batchv1.Job {
	t.Helper()
	claimed, attempt := claimJob(t, job, "desk", now)
	finished, err := workerjob.Finish(claimed, attempt, result, now)
	RequireNoError(t, err)
	return finished
}

// summarizeStatus returns the counters and the true conditions of job.
func summarizeStatus(job *batchv1.Job) string {
	summary := fmt.Sprintf("active=%d succeeded=%d failed=%d", job.Status.Active, job.Status.Succeeded, job.Status.Failed)
	for _, conditionType := range []batchv1.JobConditionType{batchv1.JobSuspended, batchv1.JobComplete, batchv1.JobFailed} {
		if condition := workerjob.FindCondition(job, conditionType); condition != nil && condition.Status == corev1.ConditionTrue {
			summary += " " + condition.Reason
		}
	}
	return summary
}

func TestClaimRejectsJobThatIsNotQueued(t *testing.T) {
	testCases := map[string]func(job *batchv1.Job){
		"other controller": func(job *batchv1.Job) { job.Spec.ManagedBy = nil },
		"suspended":        func(job *batchv1.Job) { job.Spec.Suspend = new(true) },
		"deleted":          func(job *batchv1.Job) { job.DeletionTimestamp = &metav1.Time{} },
		"parallelism 0":    func(job *batchv1.Job) { job.Spec.Parallelism = new(int32(0)) },
		"completions 0":    func(job *batchv1.Job) { job.Spec.Completions = new(int32(0)) },
		"claimed": func(job *batchv1.Job) {
			claimed, _ := claimJob(t, job, "other", newTime(0))
			*job = *claimed
		},
		"past its deadline": func(job *batchv1.Job) {
			job.Spec.ActiveDeadlineSeconds = new(int64(5))
			job.Status.StartTime = &metav1.Time{Time: newTime(-5)}
		},
		"admitted to the cluster": func(job *batchv1.Job) {
			job.Spec.Template.Labels = map[string]string{"kueue.x-k8s.io/podset": "main"}
		},
	}
	for name, modify := range testCases {
		t.Run(name, func(t *testing.T) {
			job := newJob()
			RequireNoError(t, CheckValue("IsClaimable before the change", workerjob.IsClaimable(job, newTime(0)), true))
			modify(job)
			_, _, err := workerjob.Claim(job, "desk", newTime(0))
			RequireNoError(t,
				CheckValue("IsClaimable", workerjob.IsClaimable(job, newTime(0)), false),
				CheckValue("ErrNotClaimable", errors.Is(err, workerjob.ErrNotClaimable), true))
		})
	}
}

func TestFlavorSelectsClusterOrWorker(t *testing.T) {
	job := newJob()
	job.Spec.Template.Labels = map[string]string{"kueue.x-k8s.io/podset": "main"}
	claimed, attempt := claimJob(t, job, workerjob.ClusterWorker, newTime(0))
	activeAttempt, _ := workerjob.GetActiveAttempt(claimed)
	RequireNoError(t, CheckValue("active attempt", activeAttempt, attempt))

	job.Spec.Template.Spec.NodeSelector = map[string]string{v1alpha1.LabelWorker: "true"}
	_, _, err := workerjob.Claim(job, workerjob.ClusterWorker, newTime(0))
	RequireNoError(t,
		CheckErrorContains(err, "not claimable"),
		CheckValue("IsClaimable", workerjob.IsClaimable(job, newTime(0)), true))
}

func TestStaleAttemptIsFenced(t *testing.T) {
	for _, nextWorker := range []string{"desk", "other"} {
		t.Run("next attempt on "+nextWorker, func(t *testing.T) {
			job, staleAttempt := claimJob(t, newJob(), "desk", newTime(0))
			job, err := workerjob.Finish(job, staleAttempt, workerjob.Result{Outcome: workerjob.OutcomeInterrupted, Message: "expired"}, newTime(1))
			RequireNoError(t, err)
			job, nextAttempt := claimJob(t, job, nextWorker, newTime(1))

			_, finishErr := workerjob.Finish(job, staleAttempt, workerjob.Result{Outcome: workerjob.OutcomeSucceeded}, newTime(2))
			_, runningErr := workerjob.MarkRunning(job, staleAttempt)
			RequireNoError(t,
				CheckValue("attempt number", nextAttempt.Number, 2),
				CheckValue("Finish is fenced", errors.Is(finishErr, workerjob.ErrStaleAttempt), true),
				CheckValue("MarkRunning is fenced", errors.Is(runningErr, workerjob.ErrStaleAttempt), true),
				CheckEqual(workerjob.GetStopReason(job, staleAttempt, newTime(2)), workerjob.StopStale),
				CheckEqual(workerjob.GetStopReason(job, nextAttempt, newTime(2)), workerjob.StopNone))
		})
	}
}

func TestAttemptOfDeletedJobDoesNotMatchItsReplacement(t *testing.T) {
	_, oldAttempt := claimJob(t, newJob(), "desk", newTime(0))
	replacement := newJob()
	replacement.UID = "new-uid"
	replacement, _ = claimJob(t, replacement, "desk", newTime(0))

	_, err := workerjob.Finish(replacement, oldAttempt, workerjob.Result{Outcome: workerjob.OutcomeSucceeded}, newTime(1))
	RequireNoError(t,
		CheckValue("Finish is fenced", errors.Is(err, workerjob.ErrStaleAttempt), true),
		CheckEqual(workerjob.GetStopReason(replacement, oldAttempt, newTime(1)), workerjob.StopDeleted),
		CheckEqual(workerjob.GetStopReason(nil, oldAttempt, newTime(1)), workerjob.StopDeleted))
}

func TestFinish(t *testing.T) {
	withRule := func(action batchv1.PodFailurePolicyAction) func(*batchv1.JobSpec) {
		return func(spec *batchv1.JobSpec) {
			requirement := &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: "In", Values: []int32{42}}
			spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{
				{Action: "Ignore", OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: "True"}}},
				{Action: action, OnExitCodes: requirement},
			}}
		}
	}
	withoutRetries := func(spec *batchv1.JobSpec) { spec.BackoffLimit = new(int32(0)) }
	suspend := func(spec *batchv1.JobSpec) { spec.Suspend = new(true) }
	exceedDeadline := func(spec *batchv1.JobSpec) { spec.ActiveDeadlineSeconds = new(int64(5)) }
	testCases := map[string]struct {
		modify   func(*batchv1.JobSpec)
		outcome  workerjob.Outcome
		expected string
	}{
		"success":                      {withoutRetries, workerjob.OutcomeSucceeded, "succeeded=1 failed=0 CompletionsReached"},
		"success while suspended":      {suspend, workerjob.OutcomeSucceeded, "succeeded=1 failed=0 CompletionsReached"},
		"first of two completions":     {func(spec *batchv1.JobSpec) { spec.Completions = new(int32(2)) }, workerjob.OutcomeSucceeded, "succeeded=1 failed=0"},
		"failure with retries":         {withRule("Count"), workerjob.OutcomeFailed, "succeeded=0 failed=1"},
		"failure without retries":      {withoutRetries, workerjob.OutcomeFailed, "succeeded=0 failed=1 BackoffLimitExceeded"},
		"ignored exit code":            {withRule("Ignore"), workerjob.OutcomeFailed, "succeeded=0 failed=0"},
		"fatal exit code":              {withRule("FailJob"), workerjob.OutcomeFailed, "succeeded=0 failed=1 PodFailurePolicy"},
		"interruption without retries": {withoutRetries, workerjob.OutcomeInterrupted, "succeeded=0 failed=0"},
		"suspension":                   {suspend, workerjob.OutcomeInterrupted, "succeeded=0 failed=0 JobSuspended"},
		"deadline":                     {exceedDeadline, workerjob.OutcomeInterrupted, "succeeded=0 failed=0 DeadlineExceeded"},
		"unsupported field":            {withoutRetries, workerjob.OutcomeRejected, "succeeded=0 failed=0 UnsupportedSpec"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			job, attempt := claimJob(t, newJob(), "desk", newTime(0))
			testCase.modify(&job.Spec)
			result := workerjob.Result{Outcome: testCase.outcome, ExitCodes: map[string]int32{"main": 42}}
			finished, err := workerjob.Finish(job, attempt, result, newTime(10))
			RequireNoError(t, err)
			RequireNoError(t,
				CheckEqual(summarizeStatus(finished), "active=0 "+testCase.expected),
				CheckValue("status of the argument", summarizeStatus(job), "active=1 succeeded=0 failed=0"))
		})
	}
}

func TestBackoffDoublesUpToTenMinutes(t *testing.T) {
	job := newJob()
	job.Spec.BackoffLimit = new(int32(100))
	now := newTime(0)
	for _, expectedSeconds := range []float64{10, 20, 40, 80, 160, 320, 600, 600} {
		job = runAttempt(t, job, workerjob.Result{Outcome: workerjob.OutcomeFailed}, now)
		retryTime := workerjob.GetRetryTime(job)
		RequireNoError(t,
			CheckValue("backoff", retryTime.Sub(now).Seconds(), expectedSeconds),
			CheckValue("IsClaimable during the backoff", workerjob.IsClaimable(job, retryTime.Add(-time.Second)), false))
		now = retryTime
	}
	job = runAttempt(t, job, workerjob.Result{Outcome: workerjob.OutcomeInterrupted}, now)
	RequireNoError(t, CheckValue("IsClaimable after an interruption", workerjob.IsClaimable(job, now), true))
}

func TestStoredLogIsValidTail(t *testing.T) {
	logs := "first line\n" + strings.Repeat("é", workerjob.MaxLogBytes) + "\xff out of memory\n"
	job := runAttempt(t, newJob(), workerjob.Result{Outcome: workerjob.OutcomeFailed, Logs: []byte(logs)}, newTime(0))
	job = runAttempt(t, job, workerjob.Result{Outcome: workerjob.OutcomeInterrupted, Logs: []byte("later")}, newTime(10))

	stored := workerjob.GetLogs(job)
	RequireNoError(t,
		CheckContains(stored, "out of memory\n"),
		CheckNotContains(stored, "first line"),
		CheckValue("valid UTF-8", utf8.ValidString(stored), true),
		CheckValue("size", len(stored), workerjob.MaxLogBytes))
}

func TestSyncUnclaimedRestartsDeadlineAfterSuspension(t *testing.T) {
	job := newJob()
	job.Spec.ActiveDeadlineSeconds = new(int64(60))
	job = workerjob.SyncUnclaimed(job, newTime(0))
	RequireNoError(t, CheckValue("second sync is a no-op", workerjob.SyncUnclaimed(job, newTime(30)) == nil, true))

	job.Spec.Suspend = new(true)
	job = workerjob.SyncUnclaimed(job, newTime(100))
	RequireNoError(t, CheckEqual(summarizeStatus(job), "active=0 succeeded=0 failed=0 JobSuspended"))

	job.Spec.Suspend = new(false)
	job = workerjob.SyncUnclaimed(job, newTime(200))
	RequireNoError(t,
		CheckValue("sync before the deadline is a no-op", workerjob.SyncUnclaimed(job, newTime(259)) == nil, true),
		CheckEqual(summarizeStatus(workerjob.SyncUnclaimed(job, newTime(260))), "active=0 succeeded=0 failed=0 DeadlineExceeded"))
}

func TestValidateSpecNamesFields(t *testing.T) {
	job := newJob()
	job.Spec.Completions = new(int32(3))
	RequireNoError(t, workerjob.ValidateSpec(job))

	job.Spec.Parallelism = new(int32(2))
	job.Spec.CompletionMode = new(batchv1.IndexedCompletion)
	RequireNoError(t, CheckErrorContains(workerjob.ValidateSpec(job), "spec.parallelism is 2", "spec.completionMode is Indexed"))
}
