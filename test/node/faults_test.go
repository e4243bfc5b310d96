//go:build node

package node

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
)

// The exit codes of a container that a signal has ended.
const (
	exitCodeSIGKILL = 128 + int32(unix.SIGKILL)
	exitCodeSIGTERM = 128 + int32(unix.SIGTERM)
)

func testWatchdogStopsContainer(n *testNode) {
	const (
		processCount = 3
		// firstFakePID is above any real PID.
		firstFakePID = 1 << 23
	)
	card := newRenumberedIntelCards()[0]
	n.CreateAndWaitForRunning(newRunnablePod("over-budget", "vram=2Gi", selectB580))
	n.CreateAndWaitForRunning(newRunnablePod("within-budget", "vram=8Gi", selectB580))

	// The processes use 5Gi together, but none exceeds the budget of 2Gi. Like a child process that has cleared its
	// environment, each can be attributed only through its cgroup.
	for i := range processCount {
		n.host.AddProcess(firstFakePID+i, "python", getContainerID(n.getContainerStatus("over-budget")))
		n.host.AddFileDescriptor(firstFakePID+i, 3, card.RenderNodePath(), card.FormatFDInfo(1+i, 1707*size.Mi, 0))
	}
	n.waitForRestart("over-budget", exitCodeSIGKILL)
	for i := range processCount {
		n.host.RemoveProcess(firstFakePID + i)
	}
	n.WaitForEvent("over-budget", "OverBudget", "used 5")
	n.requireNoRestart("within-budget")
}

// testWedgedCardIsRebound continues with the two tenants of testWatchdogStopsContainer.
func testWedgedCardIsRebound(n *testNode) {
	const (
		driverBindPath = "sys/bus/pci/drivers/xe/bind"
		coreDump       = "content of the core dump"
	)
	card := newRenumberedIntelCards()[0]
	otherCardPod := newRunnablePod("other-card", "vram=12Gi")
	otherCardPod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	n.CreateAndWaitForRunning(otherCardPod)
	n.host.WriteFile(card.SysfsPath()+"/devcoredump/data", coreDump)
	n.host.WriteFile(driverBindPath, "")

	sendWedgedUevent(n.t, card)
	n.WaitForCardCondition(b580Card, v1alpha1.ConditionReady, "False DeviceFault", "wedged")
	n.WaitUntil(func() error {
		return CheckValue("address written to the driver's bind file", n.host.ReadFile(driverBindPath), card.Address)
	})
	// The driver recreates the render node after the bind.
	n.host.WriteFile(card.RenderNodePath(), "")
	n.WaitForCardCondition(b580Card, v1alpha1.ConditionReady, "True")

	n.waitForRestart("within-budget", exitCodeSIGTERM)
	n.waitForGrantedDevices(newRenumberedIntelCards(), "over-budget", "within-budget")
	diagnosticsDir := n.GetCard(b580Card).Status.Recovery.Evidence
	n.RequireEqual("saved core dump", n.host.ReadFile("var/lib/berth", diagnosticsDir, "dump"), coreDump)
	n.requireNoRestart("other-card")
	n.DeleteAllPods()
}

// sendWedgedUevent has the kernel broadcast the uevent of a wedged card, in the test's own network namespace.
func sendWedgedUevent(t *testing.T, card fakehost.IntelGPU) {
	payload := strings.Join([]string{
		"change@/devices/x",
		"ACTION=change",
		fmt.Sprintf("DEVPATH=/devices/pci0000:00/%s/drm/card%d", card.Address, card.Index),
		"SUBSYSTEM=drm",
		"WEDGED=rebind,bus-reset",
	}, "\x00") + "\x00"
	header, err := binary.Append(nil, binary.NativeEndian, unix.NlMsghdr{
		Len:   uint32(unix.NLMSG_HDRLEN + len(payload)),
		Type:  unix.NLMSG_MIN_TYPE,
		Flags: unix.NLM_F_REQUEST,
	})
	RequireNoError(t, err)

	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_KOBJECT_UEVENT)
	RequireNoError(t, err)
	sendErr := unix.Sendto(socket, append(header, payload...), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
	RequireNoError(t, sendErr, unix.Close(socket))
}
