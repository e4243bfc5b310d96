package workerjob

import (
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
)

// NewAttemptJob returns an ordinary Job that runs attempt of job on the cluster's nodes. It runs one pod without
// retries, since job counts the completions and failures of all attempts, and enforces the deadline.
func NewAttemptJob(job *batchv1.Job, attempt Attempt) *batchv1.Job {
	template := job.Spec.Template.DeepCopy()
	for _, generatedLabel := range []string{batchv1.JobNameLabel, batchv1.ControllerUidLabel, "job-name", "controller-uid"} {
		delete(template.Labels, generatedLabel)
	}
	// The template of a worker Job need not name a scheduler.
	if template.Spec.SchedulerName == corev1.DefaultSchedulerName {
		template.Spec.SchedulerName = v1alpha1.SchedulerName
	}
	owner := metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))
	// blockOwnerDeletion can require the right to update the owner's finalizers.
	owner.BlockOwnerDeletion = nil
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       job.Namespace,
			Name:            objectname.ForAttemptJob(job.Name, attempt.Number),
			Labels:          map[string]string{v1alpha1.LabelAttempt: strconv.Itoa(int(attempt.Number))},
			OwnerReferences: []metav1.OwnerReference{*owner},
		},
		Spec: batchv1.JobSpec{
			BackoffLimit:         new(int32(0)),
			PodFailurePolicy:     job.Spec.PodFailurePolicy,
			PodReplacementPolicy: job.Spec.PodReplacementPolicy,
			Template:             *template,
		},
	}
}

// GetAttemptResult returns the result of a finished Job that NewAttemptJob built. The Job controller has already
// applied spec.podFailurePolicy to it.
func GetAttemptResult(attemptJob *batchv1.Job) Result {
	if !isConditionTrue(attemptJob, batchv1.JobFailed) {
		return Result{Outcome: OutcomeSucceeded, Message: "Job " + attemptJob.Name + " completed"}
	}
	result := Result{
		Outcome: OutcomeFailed,
		Message: "Job " + attemptJob.Name + " failed",
		Action:  batchv1.PodFailurePolicyActionCount,
		Logs:    []byte("The attempt ran in the cluster. Read its log with: kubectl logs -n " + attemptJob.Namespace + " job/" + attemptJob.Name + "\n"),
	}
	if FindCondition(attemptJob, batchv1.JobFailed).Reason == batchv1.JobReasonPodFailurePolicy {
		result.Action = batchv1.PodFailurePolicyActionFailJob
	}
	return result
}
