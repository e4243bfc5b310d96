//go:build node

package worker

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/worker/engine"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// The example is changed only in its managedBy, its number of steps, and its backoffLimit of 0.
func testCheckpointExampleYieldsToDesktop(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "checkpoint", workstationOptions{})
	manifest, err := os.ReadFile(filepath.Join(harness.RepositoryRoot(), "manifests/examples/checkpoint.yaml"))
	w.RequireNoError(err)
	_, jobManifest, _ := strings.Cut(string(manifest), "\n---\n")
	job := &batchv1.Job{Namespace: w.namespace}
	w.RequireNoError(yaml.UnmarshalStrict([]byte(jobManifest), job))
	job.Spec.ManagedBy = new(v1alpha1.WorkerManagedBy)
	job.Spec.BackoffLimit = new(int32(0))
	const stepCount = 100_000
	getContainer(job).Env = []corev1.EnvVar{{Name: "STEPS", Value: strconv.Itoa(stepCount)}}
	w.startJob("protected")
	w.CreateObject(job)
	w.waitForRunning(job.Name, 1)
	w.waitForLog(job.Name, "step 1\n")

	w.setDesktopVRAM(15 * size.Gi)
	w.waitForRequeue(job.Name, "the desktop uses 15Gi")
	savedStep, err := strconv.Atoi(strings.TrimSpace(w.readSharedFile("step")))
	w.RequireNoError(err)
	w.waitForSkippedJob(job.Name, "4Gi short of 8Gi")

	w.setDesktopVRAM(size.Gi)
	w.waitForRunning(job.Name, 2)
	firstLine, _, _ := strings.Cut(w.waitForLog(job.Name, "step "), "\n")
	w.RequireEqual("first line after the checkpoint", firstLine, fmt.Sprint("step ", savedStep+1))

	// The desktop now needs even the VRAM of the Job that is not preemptible, which keeps running.
	w.setDesktopVRAM(21 * size.Gi)
	w.waitForRequeue(job.Name, "attempt=2", "the desktop uses 21Gi")
	w.waitForAccepting(v1alpha1.ReasonDesktopBusy)
	w.RequireNoError(os.WriteFile(w.getSharedPath("step"), fmt.Appendln(nil, stepCount-1), 0o644))
	w.setDesktopVRAM(size.Gi)
	w.RequireEqual("attempt count", getAttemptCount(w.waitForCompletion(job.Name)), 3)
	w.RequireEqual("last checkpoint", w.readSharedFile("step"), fmt.Sprintln(stepCount))

	w.writeSharedFile("release")
	w.waitForCompletion("protected")
	w.RequireEqual("signals of the Job that is not preemptible", w.readSharedFile("protected"), "started\n")
}

// waitForLog returns the log of a Job's container once it contains substring.
func (w *workstation) waitForLog(jobName, substring string) string {
	w.t.Helper()
	containerEngine, err := engine.New(w.podman.address)
	w.RequireNoError(err)
	containerID := w.inspectContainer(jobName).ID
	var log []byte
	w.WaitUntil(func() error {
		log, err = containerEngine.ReadLogTail(w.Context(), containerID)
		w.RequireNoError(err)
		return CheckContains(string(log), substring)
	})
	return string(log)
}

// The network is cut during the pause, because the owner must not depend on the cluster to get the card back.
func testPauseAndResume(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "pause", workstationOptions{config: []string{"leaseDuration: 20s"}})
	w.CreateObject(&schedulingv1.PriorityClass{Name: "spare", Value: -1, Annotations: map[string]string{v1alpha1.AnnotationPreemptible: "true"}})
	w.startJob("preemptible", func(job *batchv1.Job) { job.Spec.Template.Spec.PriorityClassName = "spare" })
	w.startJob("protected")

	w.network.isCut.Store(true)
	w.runCommand("pause")
	w.waitForSharedFile("preemptible", "started\nterminated\n")
	w.network.isCut.Store(false)
	w.waitForRequeue("preemptible")
	w.waitForAccepting(v1alpha1.ReasonPaused)
	w.createJob("new", "true")
	w.waitForSkippedJob("new", "paused")

	w.process.Kill()
	w.startWorker()
	w.writeSharedFile("release")
	w.waitForCompletion("protected")
	w.RequireEqual("signals of the Job that is not preemptible", w.readSharedFile("protected"), "started\n")
	w.createJob("newer", "true")
	w.waitForSkippedJob("newer", "paused")

	w.runCommand("resume")
	for _, name := range []string{"preemptible", "new", "newer"} {
		w.waitForCompletion(name)
	}
}

// The Job is not preemptible, but it has not started. Its registry accepts connections and never responds, and later
// refuses them.
func testPauseDuringPull(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "pull", workstationOptions{})
	registry, err := net.Listen("tcp", "127.0.0.1:0")
	w.RequireNoError(err)
	image := registry.Addr().String() + "/train:1"
	w.createJob("pulling", "true", func(job *batchv1.Job) { getContainer(job).Image = image })
	w.WaitForEvent("pulling", "Pulling", image)

	w.runCommand("pause")
	w.waitForRequeue("pulling", "paused")
	w.RequireNoError(registry.Close())
	w.runCommand("resume")
	w.waitForFailure("pulling", batchv1.JobReasonBackoffLimitExceeded, "pulling image "+image)
}

func testHours(t *testing.T, shared *environment) {
	formatHours := func(from, to time.Duration) string {
		return fmt.Sprintf(`hours: [{from: "%s", to: "%s"}]`, time.Now().Add(from).Format("15:04"), time.Now().Add(to).Format("15:04"))
	}
	w := shared.startWorkstation(t, "hours", workstationOptions{config: []string{formatHours(-3*time.Hour, 3*time.Hour)}})
	w.startJob("preemptible", markPreemptible)
	w.startJob("protected")

	w.process.Stop()
	w.writeConfig(formatHours(3*time.Hour, 6*time.Hour))
	w.startWorker()
	w.waitForRequeue("preemptible", "outside the hours")
	w.waitForAccepting(v1alpha1.ReasonOutsideHours)
	w.writeSharedFile("release")
	w.RequireEqual("attempt count", getAttemptCount(w.waitForCompletion("protected")), 1)
	w.waitForSkippedJob("preemptible", "outside the hours")
}
