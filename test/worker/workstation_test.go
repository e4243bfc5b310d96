//go:build node

package worker

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/kube/workercredential"
	"github.com/berth-sh/berth/pkg/sandbox/process"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	cardVRAM = 24 * size.Gi
	// secretName is the only Secret that a worker's credential allows.
	secretName = "token"
	// desktopPID and jobPID exist only in the fake host's /proc.
	desktopPID = 4_000_001
	jobPID     = 4_000_002
	// shortLease is for the tests that wait for a Lease to expire.
	shortLease = "leaseDuration: 8s"
)

// environment is the cluster and the Podman that the subtests of one test share.
type environment struct {
	cluster *harness.Cluster
	podman  *podman
}

// startEnvironment runs a sandbox with the nodes in fleetYAML, and Podman, until the test ends.
func startEnvironment(t testing.TB, fleetYAML string, options ...harness.Option) *environment {
	t.Helper()
	return &environment{podman: startPodman(t), cluster: harness.StartCluster(t, fleetYAML, options...)}
}

// workstation is a machine with fake cards, on which berth-worker runs under the shipped credential.
type workstation struct {
	*harness.Cluster
	t         testing.TB
	podman    *podman
	name      string
	namespace string
	// dir has the worker's files. Its subdirectory "shared" is mapped to the volumes "shared" and "checkpoints", and
	// read-only to "datasets".
	dir     string
	host    *fakehost.Host
	cards   []fakehost.IntelGPU
	network *link
	process *process.Process
}

// workstationOptions configure newWorkstation.
type workstationOptions struct {
	// namespace is created if it does not exist. The default is the worker's name.
	namespace string
	// cardCount is 1 by default.
	cardCount int
	// config has lines to add to the configuration file.
	config []string
}

// startWorkstation is newWorkstation, and returns when the worker accepts Jobs.
func (e *environment) startWorkstation(t testing.TB, name string, options workstationOptions) *workstation {
	t.Helper()
	w := e.newWorkstation(t, name, options)
	w.startWorker()
	w.waitForAccepting(v1alpha1.ReasonAccepting)
	return w
}

// newWorkstation creates a worker's machine, credential and configuration.
func (e *environment) newWorkstation(t testing.TB, name string, options workstationOptions) *workstation {
	t.Helper()
	dir, err := os.MkdirTemp("", name)
	RequireNoError(t, err)
	w := &workstation{Cluster: e.cluster.ForSubtest(t), t: t, podman: e.podman, name: name, namespace: options.namespace, dir: dir}
	if w.namespace == "" {
		w.namespace = name
	}
	RequireNoError(t, os.Mkdir(w.getSharedPath(""), 0o777), os.Chmod(w.getSharedPath(""), 0o777))
	w.createCards(max(1, options.cardCount))
	w.createCredential()
	w.writeConfig(options.config...)
	t.Cleanup(func() {
		if w.process == nil {
			return
		}
		w.process.Kill()
		if t.Failed() {
			t.Logf("end of the log of berth-worker %s:\n%s", name, w.process.ReadLogTail())
		}
	})
	return w
}

// createCards creates the fake host. The device nodes of card 0 are the kernel's null device, and those of card 1 its zero
// device, so that Podman can pass them to a container and the container can tell them apart.
func (w *workstation) createCards(cardCount int) {
	const memoryDeviceMajor, renderGroupID = 1, 109
	minors := []int{3, 5}
	w.host = fakehost.NewInDirectory(w.t, filepath.Join(w.dir, "host"))
	for index := range cardCount {
		w.cards = append(w.cards, fakehost.IntelGPU{Address: fmt.Sprintf("0000:0%d:00.0", index+3), Index: index, VRAM: cardVRAM})
	}
	w.host.SetIntelGPUs(w.cards...)
	for index, card := range w.cards {
		for _, path := range []string{card.RenderNodePath(), fmt.Sprintf("/dev/dri/card%d", index)} {
			w.host.CreateDevice(path, memoryDeviceMajor, minors[index])
			w.RequireNoError(os.Chown(w.host.Path(path), 0, renderGroupID), os.Chmod(w.host.Path(path), 0o660))
		}
	}
	// cgroupHook copies the template. A fake dmem file has one region, so only the first card can be capped.
	w.host.AddCgroup("/libpod_parent/template", w.cards[0].RegionName())
}

// createCredential writes a kubeconfig that reaches the API server through w.network. It allows the worker's namespace
// and otherNamespaces.
func (w *workstation) createCredential(otherNamespaces ...string) {
	w.t.Helper()
	namespaces := append([]string{w.namespace}, otherNamespaces...)
	for _, namespace := range namespaces {
		w.RequireNoError(client.IgnoreAlreadyExists(w.Client.Create(w.Context(), &corev1.Namespace{Name: namespace})))
	}
	kubeconfig, err := workercredential.Create(w.Context(), w.AdminConfig, workercredential.Options{
		WorkerName:     w.name,
		BerthNamespace: v1alpha1.DefaultNamespace,
		JobNamespaces:  namespaces,
		Secrets:        []types.NamespacedName{{Namespace: w.namespace, Name: secretName}},
	})
	w.RequireNoError(err)
	w.network = startLink(w.t, strings.TrimPrefix(w.AdminConfig.Host, "https://"))
	for _, cluster := range kubeconfig.Clusters {
		cluster.Server = "https://" + w.network.address
	}
	w.RequireNoError(clientcmd.WriteToFile(*kubeconfig, filepath.Join(w.dir, "kubeconfig")))
}

// writeConfig replaces the configuration file. Each of lines replaces the default line that has the same key.
func (w *workstation) writeConfig(lines ...string) {
	w.t.Helper()
	defaultLines := []string{
		"kubeconfig: " + filepath.Join(w.dir, "kubeconfig"),
		"engine: " + w.podman.address,
		"stateDirectory: " + filepath.Join(w.dir, "state"),
		"namespaces: [" + w.namespace + "]",
		"resumeDelay: 1s",
		fmt.Sprintf("volumes: [{name: shared, path: %[1]s}, {name: checkpoints, path: %[1]s}, {name: datasets, path: %[1]s, readOnly: true}]",
			w.getSharedPath("")),
	}
	valuesByKey := map[string]string{}
	for _, line := range append(defaultLines, lines...) {
		key, value, _ := strings.Cut(line, ":")
		valuesByKey[key] = value
	}
	var content []byte
	for key, value := range valuesByKey {
		content = fmt.Appendf(content, "%s:%s\n", key, value)
	}
	w.RequireNoError(os.WriteFile(w.getConfigPath(), content, 0o600))
}

func (w *workstation) getConfigPath() string {
	return filepath.Join(w.dir, "worker.yaml")
}

// getSharedPath returns the path of a file in the mapped directory.
func (w *workstation) getSharedPath(name string) string {
	return filepath.Join(w.dir, "shared", name)
}

// readSharedFile returns the content of a file in the mapped directory, or "" if it does not exist.
func (w *workstation) readSharedFile(name string) string {
	content, _ := os.ReadFile(w.getSharedPath(name))
	return string(content)
}

func (w *workstation) writeSharedFile(name string) {
	w.t.Helper()
	w.RequireNoError(os.WriteFile(w.getSharedPath(name), nil, 0o644))
}

func (w *workstation) startWorker() {
	w.t.Helper()
	var err error
	runner := process.Runner{BinDir: harness.BinaryPath(""), Dir: w.dir}
	w.process, err = runner.Start("berth-worker", "run", "--config", w.getConfigPath(), "--host-root", w.host.Root)
	w.RequireNoError(err)
}

// runCommand runs a subcommand of berth-worker that must succeed.
func (w *workstation) runCommand(name string) {
	w.t.Helper()
	if output, err := w.NewCommand(harness.BinaryPath("berth-worker"), name, "--config", w.getConfigPath()).CombinedOutput(); err != nil {
		w.t.Fatalf("berth-worker %s: %v\n%s", name, err, output)
	}
}

// setDesktopVRAM sets what a process outside any container uses of the first card.
func (w *workstation) setDesktopVRAM(vram size.Bytes) {
	w.setProcessVRAM(desktopPID, "", vram)
}

func (w *workstation) setProcessVRAM(pid int, containerID string, vram size.Bytes) {
	w.host.AddProcess(pid, "program", containerID)
	w.host.AddFileDescriptor(pid, 3, w.cards[0].RenderNodePath(), w.cards[0].FormatFDInfo(pid, vram, 0))
}

// waitForWorker waits until the GPUWorker passes check.
func (w *workstation) waitForWorker(check func(*v1alpha1.GPUWorker) error) {
	w.t.Helper()
	w.WaitUntil(func() error {
		select {
		case <-w.process.Exited():
			// A worker that the test has stopped leaves its status behind.
			if w.process.HasCrashed() {
				w.t.Fatal(w.process.ExitError())
			}
		default:
		}
		gpuWorker := &v1alpha1.GPUWorker{}
		w.RequireNoError(w.Client.Get(w.Context(), types.NamespacedName{Name: w.name}, gpuWorker))
		return check(gpuWorker)
	})
}

// waitForAccepting waits until the Accepting condition has expectedReason. If the worker accepts Jobs, it also waits
// until every card is healthy.
func (w *workstation) waitForAccepting(expectedReason string) {
	w.t.Helper()
	w.waitForWorker(func(gpuWorker *v1alpha1.GPUWorker) error {
		condition := meta.FindStatusCondition(gpuWorker.Status.Conditions, v1alpha1.ConditionAccepting)
		if condition == nil || condition.Reason != expectedReason {
			return fmt.Errorf("the Accepting condition is %v, expected the reason %s", condition, expectedReason)
		}
		if expectedReason != v1alpha1.ReasonAccepting {
			return nil
		}
		healthyCount := 0
		for _, card := range gpuWorker.Status.Cards {
			if card.Healthy {
				healthyCount++
			}
		}
		return CheckValue("number of healthy cards", healthyCount, len(w.cards))
	})
}

// waitForSkippedJob waits until the worker reports that it does not start a Job, with a message that has all substrings.
func (w *workstation) waitForSkippedJob(jobName string, substrings ...string) {
	w.t.Helper()
	w.waitForWorker(func(gpuWorker *v1alpha1.GPUWorker) error {
		for _, skipped := range gpuWorker.Status.SkippedJobs {
			if skipped.Name == jobName {
				return CheckContains(skipped.Message, substrings...)
			}
		}
		return fmt.Errorf("Job %s is not among the skipped Jobs %v", jobName, gpuWorker.Status.SkippedJobs)
	})
}
