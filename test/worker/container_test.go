//go:build node

package worker

import (
	"fmt"
	"os"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
)

// The desktop fills the first card, so the Job must get the second, whose nodes are the zero device.
func testContainerSeesOnlyItsCard(t *testing.T, shared *environment) {
	w := shared.newWorkstation(t, "cards", workstationOptions{cardCount: 2})
	w.setDesktopVRAM(20 * size.Gi)
	w.startWorker()
	w.createJob("list", `{
		ls /dev/dri /dev/dri/by-path
		head -c 3 /dev/dri/renderD129 | wc -c
		head -c 3 /dev/dri/berth-render | wc -c
		echo $BERTH_CARDS $BERTH_VRAM_BYTES $NVIDIA_VISIBLE_DEVICES $(id -u)
	} > output`, func(job *batchv1.Job) {
		getContainer(job).Env = []corev1.EnvVar{{Name: "NVIDIA_VISIBLE_DEVICES", Value: "all"}}
		getContainer(job).SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(1000)), RunAsNonRoot: new(true)}
	})

	w.RunKubectl("wait", "--namespace", w.namespace, "--for=condition=Complete", "--timeout=2m", "job/list")
	w.RequireEqual("output", strings.Join(strings.Fields(w.readSharedFile("output")), " "),
		"/dev/dri: berth-render by-path card1 renderD129 /dev/dri/by-path: pci-0000:04:00.0-card pci-0000:04:00.0-render "+
			"3 3 cards-0000-04-00-0 4294967296 void 1000")
	w.RequireEqual("attempt count", getAttemptCount(w.waitForCompletion("list")), 1)
	w.WaitForEvent("list", "AttemptStarted", "worker cards", "4Gi on cards-0000-04-00-0")
	w.waitForContainerCount(0)
}

func testLimitsAndIsolation(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "limits", workstationOptions{})
	const script = `{
		grep -E 'NoNewPrivs|Seccomp:' /proc/self/status
		mknod /tmp/card c 1 5 || echo mknod failed
		touch /datasets/file || echo datasets is read-only
		touch /scratch/file && echo scratch is writable
		df -k /dev/shm | awk 'NR == 2 {print "shm", $2}'
		cat $BERTH_BUDGET_FILE
	} > output 2>&1
	` + runUntilReleased
	inMemory := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse("100Mi"))}}
	w.createJob("limited", script, withLimit(corev1.ResourceCPU, "500m"), withLimit(corev1.ResourceMemory, "128Mi"), withVolume("datasets"),
		withVolumeSource("scratch", "/scratch", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}),
		withVolumeSource("shm", "/dev/shm", inMemory))
	w.waitForRunning("limited", 1)
	w.waitForSharedFile("limited", "started\n")
	w.RequireContains(w.readSharedFile("output"),
		"NoNewPrivs:\t1", "Seccomp:\t2", "mknod failed", "datasets is read-only", "scratch is writable", "shm 102400", "4294967296")

	container := w.inspectContainer("limited")
	w.RequireEqual("memory limit", container.HostConfig.Memory, int64(128*size.Mi))
	w.RequireEqual("CPU quota", fmt.Sprint(container.HostConfig.CPUQuota, "/", container.HostConfig.CPUPeriod), "50000/100000")
	for _, namespace := range []string{"net", "pid", "ipc", "uts", "mnt"} {
		ownNamespace, ownErr := os.Readlink("/proc/self/ns/" + namespace)
		containerNamespace, containerErr := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", container.State.Pid, namespace))
		w.RequireNoError(ownErr, containerErr, CheckNotContains(containerNamespace, ownNamespace))
	}
	w.RequireEqual("cap", w.readCap(container.ID), w.cards[0].RegionName()+" 4294967296")

	w.setDesktopVRAM(2 * size.Gi)
	w.setProcessVRAM(jobPID, container.ID, 3*size.Gi)
	w.waitForWorker(func(gpuWorker *v1alpha1.GPUWorker) error {
		status := gpuWorker.Status
		if len(status.Jobs) != 1 {
			return fmt.Errorf("status.jobs is %v, expected one Job", status.Jobs)
		}
		card, job := status.Cards[0], status.Jobs[0]
		actual := fmt.Sprintf("budgeted %s, free %s, used %s, desktop %s; %s has %s and uses %s",
			&card.Budgeted, &card.Free, card.Used, card.DesktopUsed, job.Name, &job.Budget, job.Used)
		return CheckValue("status", actual, "budgeted 4Gi, free 17Gi, used 5Gi, desktop 2Gi; limited has 4Gi and uses 3Gi")
	})

	w.writeSharedFile("release")
	w.waitForCompletion("limited")
	w.WaitUntil(func() error {
		entries, err := os.ReadDir(w.dir + "/state/attempts")
		w.RequireNoError(err)
		return CheckValue("number of attempt directories", len(entries), 0)
	})
}

// readCap returns the dmem.max of a container.
func (w *workstation) readCap(containerID string) string {
	return w.host.ReadFile(fakehost.CgroupRoot, "libpod_parent", "libpod-"+containerID, "dmem.max")
}

func testEnvironment(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "environment", workstationOptions{})
	w.CreateObject(&corev1.ConfigMap{Namespace: w.namespace, Name: "settings", Data: map[string]string{"RATE": "0.1"}})
	for _, name := range []string{secretName, "private"} {
		w.CreateObject(&corev1.Secret{Namespace: w.namespace, Name: name, StringData: map[string]string{"value": "from-" + name}})
	}
	withEnvironment := func(name string) jobOption {
		return func(job *batchv1.Job) {
			container := getContainer(job)
			container.EnvFrom = []corev1.EnvFromSource{{Prefix: "TRAIN_", ConfigMapRef: &corev1.ConfigMapEnvSource{Name: "settings"}}}
			container.Env = []corev1.EnvVar{{Name: "TOKEN", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{Name: name, Key: "value"}}}}
		}
	}
	const script = "echo $TOKEN $(TRAIN_RATE) > $HOSTNAME"
	w.createJob("forbidden", script, withEnvironment("private"))
	w.createJob("allowed", script, withEnvironment(secretName))
	w.createJob("unmapped", "true", withVolume("home"))

	w.waitForCompletion("allowed")
	w.RequireEqual("output", w.readSharedFile("allowed"), "from-token 0.1\n")
	w.waitForSkippedJob("forbidden", "containers[0].env[0].valueFrom", `secrets "private" is forbidden`)
	w.waitForSkippedJob("unmapped", "spec.template.spec.volumes[1]", `"home"`)
	for _, name := range []string{"forbidden", "unmapped"} {
		w.RequireEqual("attempt count of "+name, getAttemptCount(w.getJob(name)), 0)
	}
}

func testUnsupportedFields(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "fields", workstationOptions{})
	w.createJob("unsafe", "touch ran", withVolumeSource("root", "/host", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: w.dir}}),
		func(job *batchv1.Job) {
			job.Spec.Template.Spec.HostNetwork = true
			getContainer(job).SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		})
	w.waitForFailure("unsafe", workerjob.ReasonUnsupportedSpec, "spec.template.spec.hostNetwork",
		"spec.template.spec.volumes[1].hostPath", "spec.template.spec.containers[0].securityContext.privileged")
	if _, err := os.Stat(w.getSharedPath("ran")); err == nil {
		t.Error("the rejected Job ran")
	}
}

// The credential allows both namespaces, so only the owner's list keeps the first Job from running.
func testUnlistedNamespace(t *testing.T, shared *environment) {
	w := shared.newWorkstation(t, "listed", workstationOptions{})
	unlisted := *w
	unlisted.namespace = "unlisted"
	w.createCredential(unlisted.namespace)
	unlisted.createJob("first", "true")
	w.createJob("ordinary", "true", func(job *batchv1.Job) { job.Spec.ManagedBy = new("example.com/other") })
	w.createJob("elsewhere", "true", func(job *batchv1.Job) { job.Spec.Template.Spec.NodeSelector = map[string]string{"room": "attic"} })
	w.createJob("last", "true")
	w.startWorker()

	w.waitForCompletion("last")
	for _, job := range []*batchv1.Job{unlisted.getJob("first"), w.getJob("ordinary"), w.getJob("elsewhere")} {
		w.RequireEqual("attempt count of "+job.Name, getAttemptCount(job), 0)
	}
}

func testWatchdog(t *testing.T, shared *environment) {
	w := shared.startWorkstation(t, "watchdog", workstationOptions{})
	w.startJob("greedy")
	w.startJob("modest", withLimit(v1alpha1.ResourceVRAM, "16Gi"))
	w.setProcessVRAM(jobPID, w.inspectContainer("greedy").ID, 12*size.Gi)

	w.waitForFailure("greedy", batchv1.JobReasonBackoffLimitExceeded, "exited with code")
	w.host.RemoveProcess(jobPID)
	w.WaitForEvent("greedy", v1alpha1.EventOverBudget, "was stopped")
	w.writeSharedFile("release")
	w.RequireEqual("attempt count", getAttemptCount(w.waitForCompletion("modest")), 1)
}
