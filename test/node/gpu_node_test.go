//go:build node

package node

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

// tenantPath is where testdata/tenant.cu is installed, both on the node and in the test image.
const tenantPath = "/usr/local/bin/tenant"

// tenantActivity is what testdata/tenant.cu does after it has allocated its VRAM.
type tenantActivity string

const (
	tenantIdle tenantActivity = "idle"
	tenantBusy tenantActivity = "busy"
)

// tenantReport is the output of testdata/tenant.cu.
type tenantReport struct {
	// Total is the size of the card according to CUDA.
	Total     size.Bytes
	Allocated size.Bytes
	// SMs are the IDs of the multiprocessors on which the tenant's kernel ran.
	SMs []int
}

// gpuNode is a testNode with one real NVIDIA card.
type gpuNode struct {
	*testNode
	cardName string
}

// runCommand runs a command that must succeed, and returns its combined output without surrounding whitespace.
func runCommand(t *testing.T, binary string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), binary, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("running %s: %v\n%s", binary, err, output)
	}
	return strings.TrimSpace(string(output))
}

// buildTenant compiles testdata/tenant.cu, and returns the files that an image needs to run it. They exclude NVIDIA's
// driver library, which the agent must inject.
func buildTenant(t *testing.T) map[string][]byte {
	runCommand(t, "nvcc", "-arch=native", "-o", tenantPath, "testdata/tenant.cu", "-lcuda")
	libraryPaths := regexp.MustCompile(`/\S+`).FindAllString(runCommand(t, "ldd", tenantPath), -1)
	files := map[string][]byte{"etc/ld.so.conf": []byte("include /etc/ld.so.conf.d/*.conf\n")}
	for _, filePath := range append(libraryPaths, tenantPath) {
		if strings.HasPrefix(filepath.Base(filePath), "libcuda.") {
			continue
		}
		content, err := os.ReadFile(filePath)
		RequireNoError(t, err)
		files[strings.TrimPrefix(filePath, "/")] = content
	}
	return files
}

// newTenantPod returns a pod that runs the tenant as a user other than root, and has it allocate up to vram.
func newTenantPod(name, limits string, vram size.Bytes, activity tenantActivity) *corev1.Pod {
	pod := newRunnablePod(name, limits)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000))}
	pod.Spec.Containers[0].Command = []string{tenantPath, fmt.Sprint(int64(vram / size.Mi)), string(activity)}
	pod.Spec.Containers[0].TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	return pod
}

func (g gpuNode) waitForReport(podName string) tenantReport {
	g.t.Helper()
	var report tenantReport
	g.RequireNoError(json.Unmarshal([]byte(g.waitForScriptOutput(podName, "cat /dev/shm/report", "]}")), &report))
	return report
}

// waitForUsage waits until the card reports at least minVRAM for a pod, and returns that pod's usage.
func (g gpuNode) waitForUsage(podName string, minVRAM size.Bytes) v1alpha1.ContainerUsage {
	g.t.Helper()
	var found v1alpha1.ContainerUsage
	g.WaitUntil(func() error {
		usage := g.GetCard(g.cardName).Status.Usage
		if usage == nil {
			return fmt.Errorf("card %s reports no usage", g.cardName)
		}
		for _, container := range usage.Containers {
			if container.PodUID == g.GetPod(podName).UID && size.FromQuantity(&container.VRAM) >= minVRAM {
				found = container
				return nil
			}
		}
		return fmt.Errorf("the usage has no container of pod %s with at least %s: %+v", podName, minVRAM, usage)
	})
	return found
}

func (g gpuNode) getFreeVRAM() size.Bytes {
	return size.FromQuantity(&g.GetCard(g.cardName).Status.Totals.Free)
}

// clearCard deletes all pods, and waits until the card has no processes.
func (g gpuNode) clearCard() {
	g.DeleteAllPods()
	g.WaitUntil(func() error {
		pids := runCommand(g.t, "nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader")
		return CheckValue("processes on the card", pids, "")
	})
}
