package workerjob

import (
	"fmt"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/failurepolicy"
)

// MaxLogBytes is the maximum size of the log that is stored in a Job's status.
const MaxLogBytes = 16 << 10

// maxMessageBytes limits Result.Message, which Kueue copies into a condition of bounded length.
const maxMessageBytes = 2 << 10

// ReasonUnsupportedSpec is the reason of the Failed condition after OutcomeRejected.
const ReasonUnsupportedSpec = "UnsupportedSpec"

// Outcome is how an attempt ended. It becomes the reason of the condition JobClaimed.
type Outcome string

// The outcomes of an attempt.
const (
	// OutcomeSucceeded counts as one completion.
	OutcomeSucceeded Outcome = "Succeeded"
	// OutcomeFailed is subject to spec.podFailurePolicy and spec.backoffLimit.
	OutcomeFailed Outcome = "Failed"
	// OutcomeInterrupted means that Berth stopped the attempt or lost its worker. It uses no retry.
	OutcomeInterrupted Outcome = "Interrupted"
	// OutcomeRejected means that no worker can run the Job as it is specified. It fails the Job.
	OutcomeRejected Outcome = "Rejected"
)

// Result describes the end of an attempt.
type Result struct {
	Outcome Outcome
	// Message states the cause, such as the exit code or the unsupported field.
	Message string
	// ExitCodes is keyed by container name. It is matched against spec.podFailurePolicy after OutcomeFailed.
	ExitCodes map[string]int32
	// Action replaces the evaluation of spec.podFailurePolicy if it is not empty.
	Action batchv1.PodFailurePolicyAction
	// Logs is the container's output. The last MaxLogBytes are stored after OutcomeFailed, and after any other outcome
	// with which the Job fails.
	Logs []byte
}

// Finish ends attempt, whose containers must have exited, and finishes, suspends or requeues job. Kueue releases a
// suspended Job's quota when status.active becomes 0, which is in this transition.
func Finish(job *batchv1.Job, attempt Attempt, result Result, now time.Time) (*batchv1.Job, error) {
	if !isActiveAttempt(job, attempt) {
		return nil, ErrStaleAttempt
	}
	updated := job.DeepCopy()
	updated.Status.Active = 0
	updated.Status.Ready = new(int32(0))

	cause := strings.ToValidUTF8(result.Message[:min(len(result.Message), maxMessageBytes)], "")
	message := attempt.String()
	if cause != "" {
		message += ": " + cause
	}
	setCondition(updated, v1alpha1.JobClaimed, corev1.ConditionFalse, string(result.Outcome), message, now)

	switch result.Outcome {
	case OutcomeSucceeded:
		updated.Status.Succeeded++
	case OutcomeFailed:
		applyFailurePolicy(updated, result, cause, now)
	case OutcomeRejected:
		markFailed(updated, ReasonUnsupportedSpec, cause, now)
	case OutcomeInterrupted:
		// No counter changes.
	default:
		return nil, fmt.Errorf("the outcome %q is unknown", result.Outcome)
	}
	applySpec(updated, now)

	hasLogsOfFailedJob := len(result.Logs) > 0 && isConditionTrue(updated, batchv1.JobFailed)
	if result.Outcome == OutcomeFailed || hasLogsOfFailedJob {
		storeLogs(updated, attempt, result.Logs, now)
	}
	return updated, nil
}

func applyFailurePolicy(job *batchv1.Job, result Result, cause string, now time.Time) {
	action := result.Action
	if action == "" {
		action = failurepolicy.FindAction(job.Spec.PodFailurePolicy, failurepolicy.FailedPod{ExitCodes: result.ExitCodes})
	}
	if action == batchv1.PodFailurePolicyActionIgnore {
		return
	}
	job.Status.Failed++
	if action == batchv1.PodFailurePolicyActionFailJob {
		markFailed(job, batchv1.JobReasonPodFailurePolicy, "The attempt matches a FailJob rule: "+cause, now)
	}
}

// storeLogs replaces the stored log. Its first line names the attempt.
func storeLogs(job *batchv1.Job, attempt Attempt, logs []byte, now time.Time) {
	tail := logs[max(0, len(logs)-MaxLogBytes):]
	message := attempt.String() + "\n" + strings.ToValidUTF8(string(tail), "?")
	setCondition(job, v1alpha1.JobAttemptFailed, corev1.ConditionTrue, "LogsStored", message, now)
}

// GetLogs returns the end of the log of the last failed attempt of job, or "" if none is stored.
func GetLogs(job *batchv1.Job) string {
	condition := FindCondition(job, v1alpha1.JobAttemptFailed)
	if condition == nil {
		return ""
	}
	_, logs, _ := strings.Cut(condition.Message, "\n")
	return logs
}
