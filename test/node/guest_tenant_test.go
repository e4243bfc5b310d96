//go:build node

package node

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

const (
	// tenantScriptFormat is the main process of a guestTenant, and takes its first command. The process then runs the
	// commands that arrive on a FIFO, so that it holds the allocations itself.
	tenantScriptFormat = `{ %s; } >/commands/first-output 2>&1
trap exit TERM
mkfifo /commands/input /commands/output
while read -r command </commands/input; do eval "$command" >/commands/output 2>&1; done`
	tenantCommandsDir = "/run/tenants/"

	// The outputs of a command that formatCharge returns. The fake driver reports the controller's rejection as ENOSPC.
	chargeAllowed = "allowed"
	chargeDenied  = "No space left on device"
	// firstFreeDescriptor is the first file descriptor that a shell script can use.
	firstFreeDescriptor = 3
)

// guestTenant is a pod in a guest whose container allocates VRAM from the fake driver on request.
type guestTenant struct {
	guest *guest
	name  string
	// allocationCount is the number of file descriptors with which the container holds allocations.
	allocationCount int
}

// createTenant creates a pod with budget under an OCI runtime. Its first action is to allocate one byte too many.
func (g *guest) createTenant(n *testNode, name, ociRuntime string, budget size.Bytes) *guestTenant {
	pod := newRunnablePod(name, fmt.Sprintf("vram=%d", budget))
	pod.Spec.RuntimeClassName = &ociRuntime
	pod.Spec.Volumes = []corev1.Volume{{
		Name:     "commands",
		HostPath: &corev1.HostPathVolumeSource{Path: tenantCommandsDir + name, Type: new(corev1.HostPathDirectoryOrCreate)},
	}}
	container := &pod.Spec.Containers[0]
	container.VolumeMounts = []corev1.VolumeMount{{Name: "commands", MountPath: "/commands"}}
	container.Command = []string{"sh", "-c", fmt.Sprintf(tenantScriptFormat, formatTransientCharge(budget+1))}
	n.CreatePods(pod)
	return &guestTenant{guest: g, name: name}
}

// formatCharge returns a shell command that sends a command of test/kernel/gpu/testgpu.c to redirectTarget.
func formatCharge(driverCommand string, bytes size.Bytes, redirectTarget string) string {
	return fmt.Sprintf("echo %s %d >%s && echo %s", driverCommand, bytes, redirectTarget, chargeAllowed)
}

// formatTransientCharge returns a shell command that allocates bytes and frees them again.
func formatTransientCharge(bytes size.Bytes) string {
	return formatCharge("alloc", bytes, "/dev/dri/berth-render")
}

// waitForFirstOutput waits until the container accepts commands, and returns the output of its first action.
func (t *guestTenant) waitForFirstOutput(n *testNode) string {
	n.t.Helper()
	n.WaitForRunning(t.name)
	var output string
	n.WaitUntil(func() error {
		var err error
		output, err = t.guest.tryRun(fmt.Sprintf("cd %s; test -p output; cat first-output", tenantCommandsDir+t.name))
		return err
	})
	return output
}

// runCommand runs a shell command in the container's main process, and returns its combined output.
func (t *guestTenant) runCommand(n *testNode, command string) string {
	n.t.Helper()
	return t.guest.run(n, fmt.Sprintf("cd %s; echo '%s' >input; cat output", tenantCommandsDir+t.name, command))
}

// allocate makes the container hold bytes until it exits. driverCommand is "alloc" or "alloc-in-worker".
func (t *guestTenant) allocate(n *testNode, driverCommand string, bytes size.Bytes) {
	n.t.Helper()
	descriptor := firstFreeDescriptor + t.allocationCount
	t.allocationCount++
	command := fmt.Sprintf("exec %d>/dev/dri/berth-render; %s", descriptor, formatCharge(driverCommand, bytes, fmt.Sprint("&", descriptor)))
	n.RequireEqual(fmt.Sprintf("result of allocating %d bytes in %s", bytes, t.name), t.runCommand(n, command), chargeAllowed)
}

// requireHeadroom requires that the kernel lets the container allocate exactly expected more bytes.
func (t *guestTenant) requireHeadroom(n *testNode, expected size.Bytes) {
	n.t.Helper()
	n.RequireEqual(fmt.Sprintf("result of allocating %d bytes in %s", expected, t.name),
		t.runCommand(n, formatTransientCharge(expected)), chargeAllowed)
	n.RequireContains(t.runCommand(n, formatTransientCharge(expected+1)), chargeDenied)
}

// findProcess returns the guest's PID of the container's main process, and the directory of its cgroup.
func (t *guestTenant) findProcess(n *testNode) (pid, cgroupDir string) {
	n.t.Helper()
	pid = t.guest.run(n, fmt.Sprintf("cat /run/containerd/io.containerd.runtime.v2.task/k8s.io/%s/init.pid",
		getContainerID(n.getContainerStatus(t.name))))
	return pid, "/sys/fs/cgroup" + strings.TrimPrefix(t.guest.run(n, "cat /proc/"+pid+"/cgroup"), "0::")
}

// waitForCap waits until dmem.max of the container's cgroup is expected.
func (t *guestTenant) waitForCap(n *testNode, expected size.Bytes) {
	n.t.Helper()
	_, cgroupDir := t.findProcess(n)
	n.WaitUntil(func() error {
		return CheckValue("dmem.max", t.guest.run(n, "cat "+cgroupDir+"/dmem.max"), formatRegionValue(expected))
	})
}

// formatRegionValue returns the line of a dmem file that has bytes for the region of b580Card.
func formatRegionValue(bytes size.Bytes) string {
	return fmt.Sprintf("%s %d", newIntelCards()[0].RegionName(), bytes)
}
