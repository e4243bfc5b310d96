//go:build node

package node

import (
	"fmt"
	"strings"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
)

// requestResize sets the desired budget of a pod's container "main".
func (n *testNode) requestResize(podName string, budget size.Bytes) {
	n.t.Helper()
	n.RunKubectl("annotate", "pod", podName, "--overwrite", fmt.Sprintf("%smain=%d", v1alpha1.AnnotationResizePrefix, budget))
}

func testVRAMResizeKeepsProcess(n *testNode) {
	const podName = "resized"
	n.CreateAndWaitForRunning(newRunnablePod(podName, "vram=4Gi", selectB580))
	containerID := getContainerID(n.getContainerStatus(podName))
	oldPID := n.findTaskPID(containerID)
	// This node has no dmem controller, so the cap is a file in the fake cgroup tree.
	cgroupPath := fmt.Sprintf("/kubepods/besteffort/pod%s/%s", n.GetPod(podName).UID, containerID)
	n.host.AddCgroup(cgroupPath, newIntelCards()[0].RegionName())

	for _, budget := range []size.Bytes{4 * size.Gi, 2 * size.Gi, 3 * size.Gi} {
		n.requestResize(podName, budget)
		n.WaitUntil(func() error {
			return CheckValue("dmem.max", n.host.ReadFile(fakehost.CgroupRoot, cgroupPath, "dmem.max"), formatRegionValue(budget))
		})
		n.waitForScriptOutput(podName, `cat "$BERTH_BUDGET_FILE"`, fmt.Sprint(int64(budget)))
	}
	n.RequireEqual("PID", n.findTaskPID(containerID), oldPID)
	n.requireNoRestart(podName)
	n.RunKubectl("delete", "pod", podName, "--grace-period=1")
}

// findTaskPID returns the PID of a running container's main process.
func (n *testNode) findTaskPID(containerID string) string {
	n.t.Helper()
	tasks, err := runCtr(nil, "tasks", "list")
	n.RequireNoError(err)
	for line := range strings.Lines(tasks) {
		// The columns are the ID, the PID and the status.
		if fields := strings.Fields(line); fields[0] == containerID && fields[2] == "RUNNING" {
			return fields[1]
		}
	}
	n.t.Fatalf("container %s has no running task:\n%s", containerID, tasks)
	return ""
}
