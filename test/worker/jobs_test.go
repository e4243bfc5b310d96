//go:build node

package worker

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	. "github.com/berth-sh/berth/test/fixture"
)

// runUntilReleased is a script that runs until the file "release" exists. It appends a line to a file with the Job's name
// when it starts, and when it receives SIGTERM.
const runUntilReleased = `trap 'echo terminated >> $HOSTNAME; exit 143' TERM
echo started >> $HOSTNAME
until [ -e release ]; do sleep 0.2; done`

// jobOption modifies a Job before it is created.
type jobOption func(*batchv1.Job)

func markPreemptible(job *batchv1.Job) {
	job.Spec.Template.Annotations = map[string]string{v1alpha1.AnnotationPreemptible: "true"}
}

func withLimit(name corev1.ResourceName, quantity string) jobOption {
	return func(job *batchv1.Job) {
		getContainer(job).Resources.Limits[name] = resource.MustParse(quantity)
	}
}

// withVolume mounts a persistentVolumeClaim volume at /name.
func withVolume(name string) jobOption {
	return withVolumeSource(name, "/"+name, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
}

func withVolumeSource(name, mountPath string, source corev1.VolumeSource) jobOption {
	return func(job *batchv1.Job) {
		job.Spec.Template.Spec.Volumes = append(job.Spec.Template.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		getContainer(job).VolumeMounts = append(getContainer(job).VolumeMounts, corev1.VolumeMount{Name: name, MountPath: mountPath})
	}
}

func getContainer(job *batchv1.Job) *corev1.Container {
	return &job.Spec.Template.Spec.Containers[0]
}

// newJob returns a Job without retries that runs a shell script in the mapped directory, with a budget of 4Gi.
func (w *workstation) newJob(name, script string, options ...jobOption) *batchv1.Job {
	job := NewWorkerJob(NewPod(name, "vram=4Gi", WithNamespace(w.namespace)))
	job.Spec.BackoffLimit = new(int32(0))
	container := getContainer(job)
	container.Image = testImage
	container.Command = []string{"sh", "-c", script}
	container.WorkingDir = "/shared"
	container.Resources.Requests = nil
	withVolume("shared")(job)
	for _, option := range options {
		option(job)
	}
	return job
}

func (w *workstation) createJob(name, script string, options ...jobOption) {
	w.t.Helper()
	w.CreateObject(w.newJob(name, script, options...))
}

// startJob creates a Job that runs runUntilReleased, and waits until its script has started.
func (w *workstation) startJob(name string, options ...jobOption) {
	w.t.Helper()
	w.createJob(name, runUntilReleased, options...)
	w.waitForRunning(name, 1)
	w.waitForSharedFile(name, "started\n")
}

func (w *workstation) waitForSharedFile(name, expected string) {
	w.t.Helper()
	w.WaitUntil(func() error { return CheckValue("content of "+name, w.readSharedFile(name), expected) })
}

func (w *workstation) getJob(name string) *batchv1.Job {
	w.t.Helper()
	job := &batchv1.Job{}
	w.RequireNoError(w.Client.Get(w.Context(), types.NamespacedName{Namespace: w.namespace, Name: name}, job))
	return job
}

func (w *workstation) patchJob(name, mergePatch string) {
	w.t.Helper()
	job := &batchv1.Job{Namespace: w.namespace, Name: name}
	w.RequireNoError(w.Client.Patch(w.Context(), job, client.RawPatch(types.MergePatchType, []byte(mergePatch))))
}

// waitForJob returns a Job once isExpected is true for it. It fails at once if the Job finishes before that.
func (w *workstation) waitForJob(name, description string, isExpected func(*batchv1.Job) bool) *batchv1.Job {
	w.t.Helper()
	var job *batchv1.Job
	w.WaitUntil(func() error {
		job = w.getJob(name)
		if isExpected(job) {
			return nil
		}
		err := fmt.Errorf("expected Job %s to be %s, but its status is %+v", name, description, job.Status)
		if workerjob.IsFinished(job) {
			w.t.Fatal(err)
		}
		return err
	})
	return job
}

// waitForRunning waits until the attempt with attemptNumber runs on this worker.
func (w *workstation) waitForRunning(name string, attemptNumber int32) {
	w.t.Helper()
	w.waitForJob(name, fmt.Sprintf("running attempt %d on %s", attemptNumber, w.name), func(job *batchv1.Job) bool {
		active, _ := workerjob.GetActiveAttempt(job)
		return active.Worker == w.name && active.Number == attemptNumber && job.Status.Active == 1 && ptr.Deref(job.Status.Ready, 0) == 1
	})
}

// waitForCondition returns a Job once it has a condition with conditionType, status and reason.
func (w *workstation) waitForCondition(name string, conditionType batchv1.JobConditionType, status corev1.ConditionStatus, reason string) *batchv1.Job {
	w.t.Helper()
	return w.waitForJob(name, fmt.Sprintf("%s=%s because of %s", conditionType, status, reason), func(job *batchv1.Job) bool {
		condition := workerjob.FindCondition(job, conditionType)
		return condition != nil && condition.Status == status && condition.Reason == reason
	})
}

// waitForCompletion waits until a Job is complete, and requires that it has used no retry.
func (w *workstation) waitForCompletion(name string) *batchv1.Job {
	w.t.Helper()
	job := w.waitForCondition(name, batchv1.JobComplete, corev1.ConditionTrue, batchv1.JobReasonCompletionsReached)
	w.RequireEqual("status.succeeded", job.Status.Succeeded, ptr.Deref(job.Spec.Completions, 1))
	w.RequireEqual("status.failed", job.Status.Failed, 0)
	return job
}

// waitForFailure waits until a Job has failed with reason, and requires that the condition's message has all substrings.
func (w *workstation) waitForFailure(name, reason string, substrings ...string) *batchv1.Job {
	w.t.Helper()
	job := w.waitForCondition(name, batchv1.JobFailed, corev1.ConditionTrue, reason)
	w.RequireContains(workerjob.FindCondition(job, batchv1.JobFailed).Message, substrings...)
	return job
}

// waitForRequeue waits until a Job's attempt has been interrupted, with a message that has all substrings.
func (w *workstation) waitForRequeue(name string, substrings ...string) {
	w.t.Helper()
	job := w.waitForCondition(name, v1alpha1.JobClaimed, corev1.ConditionFalse, string(workerjob.OutcomeInterrupted))
	w.RequireContains(workerjob.FindCondition(job, v1alpha1.JobClaimed).Message, substrings...)
	w.RequireEqual("status.active", job.Status.Active, 0)
	w.RequireEqual("status.failed", job.Status.Failed, 0)
}

// getAttemptCount returns how often job has been claimed.
func getAttemptCount(job *batchv1.Job) int32 {
	last, _ := workerjob.GetLastAttempt(job)
	return last.Number
}
