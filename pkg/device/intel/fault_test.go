package intel

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/drm"
	"github.com/berth-sh/berth/pkg/device/linux/sysfs"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
)

// testNode is a node with one card, and a fake kernel that handles the writes of a reset.
type testNode struct {
	t      *testing.T
	host   *fakehost.Host
	gpu    fakehost.IntelGPU
	driver *Driver

	// bindErr is the result of a write to the bind attribute.
	bindErr           error
	writtenAttributes []string
	// appliedPCIReset is the method that the kernel used for the latest write to the reset attribute.
	appliedPCIReset string
}

func newTestNode(t *testing.T) *testNode {
	t.Helper()
	node := &testNode{t: t, host: fakehost.New(t), gpu: fakehost.IntelGPU{Address: testAddress}}
	node.host.SetIntelGPUs(node.gpu)
	node.restartDriver()
	node.requireHealthy()
	return node
}

func (n *testNode) restartDriver() {
	n.driver = NewDriver(n.host.Root)
	n.driver.ioctl = newFakeIoctl(size.Gi)
	n.driver.writeAttribute = n.writeAttribute
}

func (n *testNode) writeAttribute(path, value string) error {
	attribute := filepath.Base(path)
	n.writtenAttributes = append(n.writtenAttributes, attribute)
	switch attribute {
	case "reset_method":
		n.host.WriteFile(n.gpu.SysfsPath()+"/reset_method", value+"\n")
	case "reset":
		// The kernel uses the first method that is enabled.
		n.appliedPCIReset, _, _ = strings.Cut(sysfs.Dir(filepath.Dir(path)).ReadString("reset_method"), " ")
	case "unbind":
		n.host.RemoveAll("sys/bus/pci/drivers/xe", n.gpu.Address)
	case "bind":
		if n.bindErr != nil {
			return n.bindErr
		}
		n.host.SetIntelGPUs(n.gpu)
	}
	return nil
}

func (n *testNode) findCard() *card {
	n.t.Helper()
	cards, err := n.driver.ListDevices(n.t.Context())
	fixture.RequireNoError(n.t, err, fixture.CheckValue("the number of cards", len(cards), 1))
	return cards[0].(*card)
}

func (n *testNode) requireHealthy() {
	n.t.Helper()
	_, err := n.findCard().ReadHardware(n.t.Context())
	fixture.RequireNoError(n.t, err)
}

func (n *testNode) requireFault(expectedMethods ...device.ResetMethod) {
	n.t.Helper()
	_, err := n.findCard().ReadHardware(n.t.Context())
	fault, ok := errors.AsType[*device.Fault](err)
	if !ok {
		n.t.Fatalf("ReadHardware() returned %v, expected a fault", err)
	}
	if diff := cmp.Diff(expectedMethods, fault.ResetMethods); diff != "" {
		n.t.Fatalf("Unexpected reset methods (-expected +actual):\n%s", diff)
	}
}

// sendWedgedEvent reports whether the driver sent a notification. The path of the event has testAddress as its parent
// bridge, which must not be mistaken for the wedged device.
func (n *testNode) sendWedgedEvent(address, recoveryMethods string) bool {
	event := drm.WedgedEvent{
		DevicePath:      "/devices/pci0000:00/" + testAddress + "/" + address + "/drm/card0",
		RecoveryMethods: recoveryMethods,
	}
	wasNotified := false
	n.driver.handleWedgedEvent(event, func() { wasNotified = true })
	return wasNotified
}

func TestWedgedEvent(t *testing.T) {
	testCases := map[string]struct {
		address         string
		recoveryMethods string
		expectFault     bool
		expectedMethods []device.ResetMethod
	}{
		"already recovered":       {address: testAddress, recoveryMethods: "none"},
		"other card":              {address: "0000:09:00.0", recoveryMethods: "rebind"},
		"only unsupported method": {address: testAddress, recoveryMethods: "vendor-specific", expectFault: true},
		"unsupported and supported methods": {
			address:         testAddress,
			recoveryMethods: "cold-reset,bus-reset",
			expectFault:     true,
			expectedMethods: []device.ResetMethod{device.ResetMethodBus},
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			node := newTestNode(t)
			if wasNotified := node.sendWedgedEvent(tc.address, tc.recoveryMethods); wasNotified != tc.expectFault {
				t.Errorf("Driver sent a notification: %t, expected %t", wasNotified, tc.expectFault)
			}
			if tc.expectFault {
				node.requireFault(tc.expectedMethods...)
			} else {
				node.requireHealthy()
			}
		})
	}
}

func TestLaterWedgedEventReplacesFaultUntilRebind(t *testing.T) {
	node := newTestNode(t)
	node.sendWedgedEvent(testAddress, "vendor-specific")
	node.requireFault()
	node.sendWedgedEvent(testAddress, "rebind")
	node.requireFault(device.ResetMethodRebind)

	fixture.RequireNoError(t, node.findCard().Reset(t.Context(), device.ResetMethodRebind))
	node.requireHealthy()
}

func TestInterruptedResetIsResumedAfterRestart(t *testing.T) {
	node := newTestNode(t)
	node.bindErr = errors.New("killed")
	if err := node.findCard().Reset(t.Context(), device.ResetMethodBus); !errors.Is(err, node.bindErr) {
		t.Fatalf("Reset() = %v, expected %v", err, node.bindErr)
	}

	node.bindErr = nil
	node.restartDriver()
	node.requireFault(device.ResetMethodRebind, device.ResetMethodBus)
	fixture.RequireNoError(t, node.findCard().Reset(t.Context(), device.ResetMethodRebind))

	node.requireHealthy()
	if diff := cmp.Diff([]string{"unbind", "reset", "bind", "bind"}, node.writtenAttributes); diff != "" {
		t.Errorf("Unexpected writes (-expected +actual):\n%s", diff)
	}
}

func TestQueryDetectsWedgedCardUnlessSuspended(t *testing.T) {
	node := newTestNode(t)
	node.driver.ioctl = newConstantIoctl(unix.ECANCELED)
	node.requireFault(device.ResetMethodRebind, device.ResetMethodBus)

	node.host.WriteFile(node.gpu.SysfsPath()+"/power/runtime_status", "suspended\n")
	node.requireHealthy()
}

func TestResetIsRejectedInSurvivabilityMode(t *testing.T) {
	node := newTestNode(t)
	node.host.WriteFile(node.gpu.SysfsPath()+"/survivability_mode", "Runtime\n")

	err := node.findCard().Reset(t.Context(), device.ResetMethodRebind)
	fixture.RequireNoError(t,
		fixture.CheckContains(fmt.Sprint(err), "survivability"),
		fixture.CheckValue("the number of writes", len(node.writtenAttributes), 0),
	)
}

func TestBusResetSelectsKernelMethod(t *testing.T) {
	testCases := map[string]struct {
		enabledMethods string
		expectedMethod string
	}{
		"kernel prefers a function-level reset": {enabledMethods: "flr bus", expectedMethod: "bus"},
		"bus cannot be reset":                   {enabledMethods: "flr", expectedMethod: "flr"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			node := newTestNode(t)
			methodsPath := node.gpu.SysfsPath() + "/reset_method"
			node.host.WriteFile(methodsPath, tc.enabledMethods+"\n")
			// The bind would recreate the fake's sysfs directory.
			node.bindErr = errors.New("not bound")

			err := node.findCard().Reset(t.Context(), device.ResetMethodBus)

			fixture.RequireNoError(t,
				fixture.CheckErrorContains(err, "not bound"),
				fixture.CheckValue("the applied reset", node.appliedPCIReset, tc.expectedMethod),
				fixture.CheckValue("the enabled methods", node.host.ReadFile(methodsPath), tc.enabledMethods),
			)
		})
	}
}

func TestCardThatIsWedgedForDebuggingHasNoResetMethod(t *testing.T) {
	testCases := map[string]func(node *testNode){
		"module parameter":            func(node *testNode) { node.host.WriteFile(wedgedModePath, "2\n") },
		"uevent with the method none": func(node *testNode) { node.sendWedgedEvent(testAddress, "none") },
	}
	for name, selectDebugMode := range testCases {
		t.Run(name, func(t *testing.T) {
			node := newTestNode(t)
			selectDebugMode(node)
			node.driver.ioctl = newConstantIoctl(unix.ECANCELED)

			node.requireFault()
		})
	}
}
