package intel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/drm"
	"github.com/berth-sh/berth/pkg/device/linux/procscan"
	"github.com/berth-sh/berth/pkg/device/linux/sysfs"
)

const (
	wedgedModePath = "sys/module/xe/parameters/wedged_mode"
	// wedgedModeDebug wedges a card at any hang, and does not reset it.
	wedgedModeDebug = "2"
	// pciResetMethodBus is the name of the secondary bus reset in the attribute reset_method.
	pciResetMethodBus = "bus"
)

var (
	_ device.FaultWatcher = (*Driver)(nil)
	_ device.Resetter     = (*card)(nil)
	_ device.CrashDumper  = (*card)(nil)
)

// WatchFaults implements device.FaultWatcher with the kernel's WEDGED uevents.
func (d *Driver) WatchFaults(ctx context.Context, notify func()) error {
	onEvent := func(event drm.WedgedEvent) { d.handleWedgedEvent(event, notify) }
	// If uevents were dropped, the ReadHardware call that follows the notification detects a wedged card.
	return drm.WatchWedgedEvents(ctx, onEvent, notify)
}

// handleWedgedEvent records the fault and calls notify, if event reports that a known card needs recovery.
func (d *Driver) handleWedgedEvent(event drm.WedgedEvent, notify func()) {
	c := d.findCardForEvent(event)
	if c == nil {
		return
	}
	if event.IsRecovered() {
		// xe also sends this event for a card that stays wedged for debugging. The next query tells the cases apart.
		c.isRecoveryDeclined.Store(true)
		return
	}
	c.wedgedFault.Store(newWedgedFault(event.RecoveryMethods))
	notify()
}

func (d *Driver) findCardForEvent(event drm.WedgedEvent) *card {
	d.mu.Lock()
	defer d.mu.Unlock()
	for address, c := range d.cardsByAddress {
		if event.IsForCard(address) {
			return c
		}
	}
	return nil
}

// newWedgedFault returns the fault for the comma-separated recovery methods of a WEDGED uevent. Methods that Reset does
// not implement are omitted from ResetMethods.
func newWedgedFault(recoveryMethods string) *device.Fault {
	fault := &device.Fault{Cause: fmt.Sprintf("the driver declared the card wedged, and recommends %.60s", recoveryMethods)}
	for name := range strings.SplitSeq(recoveryMethods, ",") {
		method := device.ResetMethod(name)
		if method == device.ResetMethodRebind || method == device.ResetMethodBus {
			fault.ResetMethods = append(fault.ResetMethods, method)
		}
	}
	return fault
}

// inferWedgedFault returns the fault of a card that a query found wedged. Only a uevent names the recovery methods, so
// the result has the driver's defaults, unless the driver keeps the card wedged so that the hang can be debugged.
func (c *card) inferWedgedFault() *device.Fault {
	wedgedMode := sysfs.Dir(c.driver.hostRoot).ReadString(wedgedModePath)
	if wedgedMode == wedgedModeDebug || c.isRecoveryDeclined.Load() {
		return &device.Fault{Cause: "the driver keeps the card wedged for debugging (xe.wedged_mode=2)"}
	}
	return newWedgedFault("rebind,bus-reset")
}

// checkSysfsFaults returns a fault that can be detected without querying the card. It also removes the marker of a
// reset that has completed.
func (c *card) checkSysfsFaults() error {
	if mode, err := c.readAttribute("survivability_mode"); err == nil {
		return &device.Fault{Cause: fmt.Sprintf("the card is in survivability mode (%.40s), and its firmware must be flashed", mode)}
	}
	if !fileExists(c.unboundMarkerPath()) {
		return nil
	}
	if c.isBound() {
		return os.Remove(c.unboundMarkerPath())
	}
	return &device.Fault{
		Cause:        fmt.Sprintf("a reset left the card unbound from %s", c.kernelDriver),
		ResetMethods: []device.ResetMethod{device.ResetMethodRebind, device.ResetMethodBus},
	}
}

// ListProcesses implements device.Resetter.
func (c *card) ListProcesses(context.Context) ([]device.Process, error) {
	files, err := c.driver.scanner.ScanAll()
	if err != nil {
		return nil, err
	}
	var processes []device.Process
	for _, file := range files {
		if c.isOpenedBy(file) {
			processes = append(processes, file.Process)
		}
	}
	// The files of one process are adjacent.
	return slices.Compact(processes), nil
}

// isOpenedBy reports whether file refers to the card. The path is checked first, because reading the fdinfo of a wedged
// card can block.
func (c *card) isOpenedBy(file procscan.OpenFile) bool {
	if c.hasDeviceNode(file.Target) {
		return true
	}
	if !c.mayBeDeviceNode(file.Target) {
		return false
	}
	// The address is empty if the file has been closed.
	content, _ := os.ReadFile(file.FDInfoPath)
	info, _ := drm.ParseFDInfo(string(content))
	return info.Address == c.address
}

// OpenCrashDump implements device.CrashDumper.
func (c *card) OpenCrashDump() (io.ReadCloser, error) {
	if c.kernelDriver == driverI915 {
		if paths := c.sysfsDir.Glob("drm/card*/error"); len(paths) > 0 {
			return os.Open(string(paths[0]))
		}
	}
	return os.Open(c.sysfsDir.Join("devcoredump/data"))
}

// Reset implements device.Resetter. The card is unbound from its driver and bound again, with a PCI reset in between
// for device.ResetMethodBus.
func (c *card) Reset(_ context.Context, method device.ResetMethod) error {
	// A fault without reset methods, such as survivability mode, requires an administrator.
	fault, isFaulty := errors.AsType[*device.Fault](c.checkSysfsFaults())
	if isFaulty && len(fault.ResetMethods) == 0 {
		return fault
	}
	c.isResetting.Store(true)
	defer c.isResetting.Store(false)

	// No driver lists an unbound card. The marker lets a new agent find the card after a crash between the steps.
	if err := c.createUnboundMarker(); err != nil {
		return fmt.Errorf("recording the reset: %w", err)
	}
	if c.isBound() {
		if err := c.driver.writeAttribute(c.kernelDriverPath("unbind"), c.address); err != nil {
			return fmt.Errorf("unbinding the card: %w", err)
		}
	}
	// The card is bound again even if the bus reset fails.
	var busResetErr error
	if method == device.ResetMethodBus {
		busResetErr = c.resetBus()
	}
	if err := c.driver.writeAttribute(c.kernelDriverPath("bind"), c.address); err != nil {
		return errors.Join(busResetErr, fmt.Errorf("binding the card: %w", err))
	}
	return errors.Join(busResetErr, os.Remove(c.unboundMarkerPath()))
}

// resetBus resets the card's PCI bus. The attribute reset uses the first method in reset_method, which is normally an
// ACPI or function-level reset, so resetBus selects the bus for the duration of the call. If the kernel cannot reset the
// bus, as in a virtual machine, its default method is used.
func (c *card) resetBus() error {
	resetPath := c.sysfsDir.Join("reset")
	methodsPath := c.sysfsDir.Join("reset_method")
	methods := c.sysfsDir.ReadString("reset_method")
	if !slices.Contains(strings.Fields(methods), pciResetMethodBus) {
		return c.driver.writeAttribute(resetPath, "1")
	}
	if err := c.driver.writeAttribute(methodsPath, pciResetMethodBus); err != nil {
		return fmt.Errorf("selecting the bus reset: %w", err)
	}
	resetErr := c.driver.writeAttribute(resetPath, "1")
	return errors.Join(resetErr, c.driver.writeAttribute(methodsPath, methods))
}

func (c *card) createUnboundMarker() error {
	path := c.unboundMarkerPath()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o600)
}

func (c *card) isBound() bool {
	return fileExists(c.kernelDriverPath(c.address))
}

func (c *card) unboundMarkerPath() string {
	return filepath.Join(c.driver.hostRoot, unboundMarkerDir, string(c.kernelDriver), c.address)
}

// kernelDriverPath returns the path of name in the sysfs directory of the card's kernel driver.
func (c *card) kernelDriverPath(name string) string {
	return filepath.Join(c.driver.hostRoot, pciDriversDir, string(c.kernelDriver), name)
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
