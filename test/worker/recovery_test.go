//go:build node

package worker

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/moby/client"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// longLease keeps a worker's Jobs from being requeued while a test has stopped the worker.
const longLease = "leaseDuration: 10m"

func testRestartAdoptsContainers(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "restart", workstationOptions{config: []string{longLease}})
	w.startJob("survivor", withLimit(v1alpha1.ResourceVRAM, "16Gi"))
	containerID := w.inspectContainer("survivor").ID
	w.createJob("unattended", "until [ -e fail ]; do sleep 0.2; done; echo diverged; exit 7")
	w.waitForRunning("unattended", 1)
	output, err := w.NewCommand(harness.BinaryPath("berth-worker"), "run", "--config", w.getConfigPath(), "--host-root", w.host.Root).CombinedOutput()
	w.RequireErrorContains(err, "exit status 1")
	w.RequireContains(string(output), "another berth-worker")

	w.process.Stop()
	w.waitForAccepting(v1alpha1.ReasonStopped)
	w.writeSharedFile("fail")
	w.WaitUntil(func() error {
		return CheckValue("State.Running", w.inspectContainer("unattended").State.Running, false)
	})
	w.host.WriteFile("sys/fs/cgroup/libpod_parent/libpod-"+containerID+"/dmem.max", w.cards[0].RegionName()+" max\n")
	w.createJob("waiting", "true", withLimit(v1alpha1.ResourceVRAM, "16Gi"))
	w.startWorker()
	w.RequireContains(workerjob.GetLogs(w.waitForFailure("unattended", batchv1.JobReasonBackoffLimitExceeded, "code 7")), "diverged")
	w.waitForSkippedJob("waiting", "Jobs have 16Gi")
	w.WaitUntil(func() error {
		return CheckValue("restored cap", w.readCap(containerID), w.cards[0].RegionName()+" 17179869184")
	})

	w.process.Kill()
	w.startWorker()
	w.writeSharedFile("release")
	w.RequireEqual("attempt count", getAttemptCount(w.waitForCompletion("survivor")), 1)
	w.RequireEqual("starts and signals", w.readSharedFile("survivor"), "started\n")
	w.waitForCompletion("waiting")
	w.waitForContainerCount(0)
}

// The container exits with an error while no worker runs, and the next worker must know that it had been asked to.
func testRestartDuringGracePeriod(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "grace", workstationOptions{config: []string{longLease}})
	const script = `trap 'echo terminated >> slow' TERM; echo started >> slow; until [ -e saved ]; do sleep 0.2; done; exit 143`
	w.createJob("slow", script, markPreemptible, func(job *batchv1.Job) { job.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(600)) })
	w.waitForSharedFile("slow", "started\n")
	w.runCommand("pause")
	w.waitForSharedFile("slow", "started\nterminated\n")

	w.process.Kill()
	w.runCommand("resume")
	w.writeSharedFile("saved")
	w.WaitUntil(func() error { return CheckValue("State.Running", w.inspectContainer("slow").State.Running, false) })
	w.writeConfig(longLease, "volumes: []")
	w.startWorker()
	w.waitForRequeue("slow", "paused")
}

// Exit code 0 completes a Job only if the container exited before the worker decided to stop it.
func testExitCodeZeroAfterSIGTERM(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "sigterm", workstationOptions{config: []string{longLease}})
	const script = "trap 'exit 0' TERM; echo started > $HOSTNAME; until [ -e release-$HOSTNAME ]; do sleep 0.2; done"
	for _, name := range []string{"suspended", "preempted", "finished"} {
		w.createJob(name, script, markPreemptible)
		w.waitForSharedFile(name, "started\n")
	}
	w.patchJob("suspended", `{"spec": {"suspend": true}}`)
	w.waitForRequeue("suspended", "suspended")

	w.process.Kill()
	w.writeSharedFile("release-finished")
	w.WaitUntil(func() error { return CheckValue("State.Running", w.inspectContainer("finished").State.Running, false) })
	w.runCommand("pause")
	w.startWorker()
	w.waitForRequeue("preempted", "paused")
	w.waitForCompletion("finished")
}

func testReboot(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "reboot", workstationOptions{config: []string{longLease}})
	w.startJob("rebooted")
	w.startJob("removed")
	w.process.Kill()
	_, stopErr := w.podman.client.ContainerStop(w.Context(), w.inspectContainer("rebooted").ID, client.ContainerStopOptions{})
	_, removeErr := w.podman.client.ContainerRemove(w.Context(), w.inspectContainer("removed").ID, client.ContainerRemoveOptions{Force: true})
	w.RequireNoError(stopErr, removeErr)
	w.host.Reboot()
	w.writeSharedFile("release")

	w.startWorker()
	for _, name := range []string{"rebooted", "removed"} {
		w.RequireEqual("attempt count of "+name, getAttemptCount(w.waitForCompletion(name)), 2)
	}
}

// The namespace controller deletes the worker's RoleBinding and the Jobs in any order.
func testNamespaceDeletion(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "revoked", workstationOptions{config: []string{"leaseDuration: 15s"}})
	w.startJob("watched")
	w.startJob("adopted")
	w.RunKubectl("delete", "--namespace", w.namespace, "rolebinding/berth-worker-"+w.name)
	w.RunKubectl("delete", "--namespace", w.namespace, "job/watched")
	w.waitForContainerCount(1)
	w.RequireEqual("signals", w.readSharedFile("watched"), "started\nterminated\n")

	w.process.Kill()
	w.RunKubectl("delete", "--namespace", w.namespace, "job/adopted")
	w.startWorker()
	w.waitForContainerCount(0)
}

// The worker keeps renewing its Lease, and cannot write the Job's status.
func testRevokedNamespaceRequeuesJob(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "narrowed", workstationOptions{config: []string{"leaseDuration: 15s"}})
	w.startJob("abandoned")
	w.RunKubectl("delete", "--namespace", w.namespace, "rolebinding/berth-worker-"+w.name)
	w.process.Kill()
	w.startWorker()

	w.waitForRequeue("abandoned", "no longer runs Jobs of namespace narrowed")
	w.RequireEqual("signals", w.readSharedFile("abandoned"), "started\nterminated\n")
	w.waitForContainerCount(0)
}

func testMissingDirectory(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "directory", workstationOptions{})
	w.RequireNoError(os.Remove(w.getSharedPath("")))
	w.createJob("queued", "true")
	w.waitForSkippedJob("queued", "a mapped directory is unavailable")

	w.RequireNoError(os.Mkdir(w.getSharedPath(""), 0o777))
	w.waitForCompletion("queued")
}

func testEngineUnavailable(t *testing.T, shared *environment) {
	w := shared.newWorkstation(t, "engine", workstationOptions{})
	socketPath := filepath.Join(w.dir, "socket")
	w.writeConfig("engine: unix://" + socketPath)
	w.createJob("queued", "true")
	w.startWorker()
	w.waitForAccepting(v1alpha1.ReasonRuntimeUnavailable)
	w.RequireEqual("attempt count", getAttemptCount(w.getJob("queued")), 0)

	w.RequireNoError(os.Symlink(strings.TrimPrefix(w.podman.address, "unix://"), socketPath))
	w.waitForCompletion("queued")
}

// The sleeping machine's processes are frozen, the container included.
func testSleepFencesStaleAttempt(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "sleeper", workstationOptions{config: []string{shortLease}})
	w.startJob("moved")
	pids := []int{w.process.PID(), w.inspectContainer("moved").State.Pid}
	sendSignal := func(signal syscall.Signal) {
		for _, pid := range pids {
			w.RequireNoError(syscall.Kill(pid, signal))
		}
	}
	sendSignal(syscall.SIGSTOP)
	w.waitForRequeue("moved")
	other := shared.startWorkstation(t, "awake", workstationOptions{namespace: w.namespace})
	other.waitForRunning("moved", 2)
	expectedVersion := w.getJob("moved").ResourceVersion

	sendSignal(syscall.SIGCONT)
	w.waitForContainerCount(0)
	w.RequireEqual("signals of the stale container, which gets no time to write a checkpoint", w.readSharedFile("moved"), "started\n")
	w.RequireEqual("resourceVersion", w.getJob("moved").ResourceVersion, expectedVersion)
	other.writeSharedFile("release")
	w.RequireEqual("attempt count", getAttemptCount(w.waitForCompletion("moved")), 2)
}

// The first attempt succeeds while its worker is disconnected, which must not complete the second attempt.
func testNetworkCutFencesStaleAttempt(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "offline", workstationOptions{config: []string{shortLease}})
	w.startJob("moved")
	w.network.isCut.Store(true)
	w.waitForRequeue("moved")
	other := shared.startWorkstation(t, "online", workstationOptions{namespace: w.namespace})
	other.waitForRunning("moved", 2)
	expectedVersion := w.getJob("moved").ResourceVersion
	w.writeSharedFile("release")
	w.WaitUntil(func() error { return CheckValue("State.Running", w.inspectContainer("moved").State.Running, false) })

	w.network.isCut.Store(false)
	w.waitForContainerCount(0)
	w.RequireEqual("resourceVersion", w.getJob("moved").ResourceVersion, expectedVersion)
	w.createJob("next", "true", func(job *batchv1.Job) {
		job.Spec.Template.Spec.NodeSelector = map[string]string{"kubernetes.io/hostname": w.name}
	})
	w.waitForCompletion("next")
	other.writeSharedFile("release")
	w.RequireEqual("attempt count", getAttemptCount(w.waitForCompletion("moved")), 2)
}
