//go:build node

package worker

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	. "github.com/berth-sh/berth/test/fixture"
)

func testFailures(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "failures", workstationOptions{})
	w.createJob("retried", "echo run >> runs; echo progress; echo out of range >&2; exit 3", func(job *batchv1.Job) {
		job.Spec.BackoffLimit = new(int32(1))
	})
	w.createJob("fatal", "exit 42", func(job *batchv1.Job) {
		job.Spec.BackoffLimit = new(int32(5))
		job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action:      batchv1.PodFailurePolicyActionFailJob,
			OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{42}},
		}}}
	})
	w.createJob("no-program", "", func(job *batchv1.Job) { getContainer(job).Command = []string{"missing-program"} })
	w.createJob("no-image", "true", func(job *batchv1.Job) {
		getContainer(job).Image = "absent:1"
		getContainer(job).ImagePullPolicy = corev1.PullNever
	})
	w.createJob("root", "true", func(job *batchv1.Job) {
		getContainer(job).SecurityContext = &corev1.SecurityContext{RunAsNonRoot: new(true)}
	})
	w.createJob("twice", "echo run >> twice", func(job *batchv1.Job) { job.Spec.Completions = new(int32(2)) })

	w.waitForFailure("fatal", batchv1.JobReasonPodFailurePolicy, "code 42")
	w.waitForFailure("no-program", batchv1.JobReasonBackoffLimitExceeded, "missing-program")
	w.waitForFailure("no-image", batchv1.JobReasonBackoffLimitExceeded, "/library/absent:1", "imagePullPolicy is Never")
	w.waitForFailure("root", batchv1.JobReasonBackoffLimitExceeded, "runAsNonRoot")
	w.waitForCompletion("twice")
	w.RequireEqual("runs of twice", w.readSharedFile("twice"), "run\nrun\n")

	job := w.waitForFailure("retried", batchv1.JobReasonBackoffLimitExceeded, "code 3")
	w.RequireEqual("status.failed", job.Status.Failed, 2)
	w.RequireEqual("runs of retried", w.readSharedFile("runs"), "run\nrun\n")
	w.RequireContains(workerjob.GetLogs(job), "progress\n", "out of range\n")
	w.waitForContainerCount(0)
}

func testSuspensionDeadlineAndDeletion(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "lifecycle", workstationOptions{})
	w.startJob("suspended", func(job *batchv1.Job) { job.Spec.TTLSecondsAfterFinished = new(int32(0)) })
	w.patchJob("suspended", `{"spec": {"suspend": true}}`)
	w.waitForCondition("suspended", batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended")
	w.waitForRequeue("suspended", "suspended")
	w.RequireEqual("signals", w.readSharedFile("suspended"), "started\nterminated\n")
	w.patchJob("suspended", `{"spec": {"suspend": false}}`)
	w.waitForRunning("suspended", 2)

	// This Job answers SIGTERM with exit code 0, and must fail nevertheless.
	w.createJob("late", "trap 'echo saving; exit 0' TERM; echo started > late; while true; do sleep 0.2; done")
	w.waitForSharedFile("late", "started\n")
	w.patchJob("late", `{"spec": {"activeDeadlineSeconds": 1}}`)
	w.RequireContains(workerjob.GetLogs(w.waitForFailure("late", batchv1.JobReasonDeadlineExceeded)), "saving")

	// This Job ignores SIGTERM, and is killed after its grace period.
	w.createJob("deleted", "trap 'echo terminated >> deleted' TERM; echo started > deleted; while true; do sleep 0.2; done",
		func(job *batchv1.Job) { job.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(5)) })
	w.waitForSharedFile("deleted", "started\n")
	w.RunKubectl("delete", "--namespace", w.namespace, "job/deleted")
	w.waitForSharedFile("deleted", "started\nterminated\n")
	w.waitForContainerCount(1)

	job := w.getJob("suspended")
	w.writeSharedFile("release")
	w.WaitUntil(func() error {
		return CheckValue("removal after the TTL", apierrors.IsNotFound(w.Client.Get(w.Context(), client.ObjectKeyFromObject(job), job)), true)
	})
	w.waitForContainerCount(0)
}

func testFitAndPriority(t *testing.T, shared *environment) {
	w := shared.newWorkstation(t, "fit", workstationOptions{})
	w.setDesktopVRAM(10 * size.Gi)
	w.CreateObject(&schedulingv1.PriorityClass{Name: "urgent", Value: 100})
	const script = "echo $HOSTNAME $BERTH_VRAM_BYTES >> order"
	w.createJob("a-large", script, withLimit(v1alpha1.ResourceVRAM, "16Gi"))
	w.createJob("b-whole", script, func(job *batchv1.Job) { clear(getContainer(job).Resources.Limits) }, withLimit(v1alpha1.ResourceGPU, "1"))
	w.createJob("c-urgent", script, withLimit(v1alpha1.ResourceVRAM, "1Gi"), func(job *batchv1.Job) { job.Spec.Template.Spec.PriorityClassName = "urgent" })
	w.startWorker()

	w.waitForCompletion("b-whole")
	w.waitForSkippedJob("a-large", "3Gi short of 16Gi", "the desktop uses 10Gi")
	w.setDesktopVRAM(size.Gi)
	w.waitForCompletion("a-large")
	// The whole card is what the desktop and its headroom leave.
	w.RequireEqual("order", w.readSharedFile("order"), "c-urgent 1073741824\nb-whole 13958643712\na-large 17179869184\n")
}
