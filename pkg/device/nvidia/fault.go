package nvidia

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-sh/berth/pkg/device"
)

// eventPollPeriod is the interval between reads of NVML's event queue. A blocking read would prevent the driver from
// being unloaded.
const eventPollPeriod = 250 * time.Millisecond

// The values of nvmlDeviceGpuRecoveryAction_t that indicate a fault.
const (
	recoveryActionReset         = 1
	recoveryActionRebootNode    = 2
	recoveryActionDrainAndReset = 4
	recoveryActionBusReset      = 6
	recoveryActionRebootSystem  = 7
)

var (
	_ device.FaultWatcher = (*Driver)(nil)
	_ device.DrainChecker = (*card)(nil)
)

// newXidFault returns the fault for an Xid, which is an error code of NVIDIA's kernel driver, or nil if the Xid is not
// a device fault. The numbers are from NVIDIA's Xid catalog. As in NVIDIA's device plugin, Xid 109 is excluded because
// an application can cause it.
func newXidFault(xid uint64) *device.Fault {
	switch xid {
	case 46, 48, 62, 64, 74, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158:
		return &device.Fault{
			Cause:        fmt.Sprintf("the card reported Xid %d", xid),
			ResetMethods: []device.ResetMethod{device.ResetMethodGPU},
		}
	case 79:
		return &device.Fault{Cause: "Xid 79: the card has fallen off the bus; reboot the node"}
	default:
		return nil
	}
}

// newRecoveryActionFault returns the fault for a recovery action, or nil if the action indicates none. xidFault is the
// fault that the card's own Xid events indicate, or nil.
func newRecoveryActionFault(action uint32, xidFault *device.Fault) *device.Fault {
	gpuReset := []device.ResetMethod{device.ResetMethodGPU}
	var fault device.Fault
	switch action {
	case recoveryActionReset, recoveryActionBusReset:
		fault = device.Fault{Cause: "NVIDIA's driver asks for a reset", ResetMethods: gpuReset}
	case recoveryActionDrainAndReset:
		// The error is contained, for example to one MIG instance, and the other work on the card is safe.
		fault = device.Fault{Cause: "NVIDIA's driver asks for a drain and then a reset", ResetMethods: gpuReset, IsDeferrable: true}
	case recoveryActionRebootNode, recoveryActionRebootSystem:
		// The driver reports this action for every card of the node, including those that still work.
		fault = device.Fault{Cause: "NVIDIA's driver asks for a reboot of the node", IsDeferrable: xidFault == nil}
	default:
		return nil
	}
	switch {
	case xidFault == nil:
	case len(xidFault.ResetMethods) == 0:
		// The cause of this Xid already says that the node needs a reboot.
		return xidFault
	default:
		fault.Cause += " (" + xidFault.Cause + ")"
	}
	return &fault
}

// readFault returns the fault of the card, or nil. The recovery action of the driver takes precedence over Xid events,
// but older drivers do not report one.
func (c *card) readFault(gpu nvdevice.Device) *device.Fault {
	c.session.subscribeToEvents(c.address, gpu)
	xidFault := c.session.getXidFault(c.address)
	action, isReported := readRecoveryAction(gpu)
	if !isReported {
		return xidFault
	}
	return newRecoveryActionFault(action, xidFault)
}

// detectFault returns the fault that makes the card unusable, or nil. CheckDrain reports a deferrable fault.
func (c *card) detectFault(gpu nvdevice.Device) *device.Fault {
	fault := c.readFault(gpu)
	if fault == nil || fault.IsDeferrable {
		return nil
	}
	return fault
}

// CheckDrain implements device.DrainChecker.
func (c *card) CheckDrain(context.Context) error {
	if err := c.driver.checkMaintenance(); err != nil {
		return err
	}
	return c.withGPU(func(gpu nvdevice.Device) error {
		if fault := c.readFault(gpu); fault != nil {
			return fault
		}
		return c.driver.checkMIGModeApplied(gpu)
	})
}

func readRecoveryAction(gpu nvdevice.Device) (action uint32, isReported bool) {
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	ret := gpu.GetFieldValues(fields)
	if ret != nvml.SUCCESS || nvml.Return(fields[0].NvmlReturn) != nvml.SUCCESS {
		return 0, false
	}
	return binary.NativeEndian.Uint32(fields[0].Value[:]), true
}

func (s *session) getXidFault(address string) *device.Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.xidFaults[address]
}

// setXidFault records the fault of the card at address. A nil fault clears it.
func (s *session) setXidFault(address string, fault *device.Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.xidFaults[address] = fault
}

// createEventSet creates an event set without cards. An error is ignored, because ReadHardware also polls the recovery
// action. No other goroutine may use the session during the call.
func (s *session) createEventSet() {
	clear(s.subscribedAddresses)
	events, ret := s.nvml.EventSetCreate()
	if ret == nvml.SUCCESS {
		s.events = events
	}
}

// subscribeToEvents registers for the fault events of one card, unless that was done before. Each card registers itself,
// so that a hung card does not block the others.
func (s *session) subscribeToEvents(address string, gpu nvdevice.Device) {
	const faultEventTypes = nvml.EventTypeXidCriticalError | nvml.EventTypeGpuRecoveryAction
	s.mu.Lock()
	wasSubscribed := s.subscribedAddresses[address]
	s.mu.Unlock()
	if wasSubscribed || s.events == nil {
		return
	}
	supportedTypes, _ := gpu.GetSupportedEventTypes()
	ret := gpu.RegisterEvents(supportedTypes&faultEventTypes, s.events)

	s.mu.Lock()
	defer s.mu.Unlock()
	// Any other error is retried at the next call.
	s.subscribedAddresses[address] = ret == nvml.SUCCESS || ret == nvml.ERROR_NOT_SUPPORTED
}

// WatchFaults implements device.FaultWatcher.
func (d *Driver) WatchFaults(ctx context.Context, notify func()) error {
	wait.UntilWithContext(ctx, func(context.Context) {
		// withSession fails only while NVML is unavailable, and then there are no events.
		_ = d.withSession(func(s *session) error {
			s.handlePendingEvents(notify)
			return nil
		})
	}, eventPollPeriod)
	return nil
}

func (s *session) handlePendingEvents(notify func()) {
	if s.events == nil {
		return
	}
	for {
		event, ret := s.events.Wait(0)
		if ret != nvml.SUCCESS {
			return
		}
		s.handleEvent(event, notify)
	}
}

// handleEvent calls notify if event may indicate a fault. For an Xid that is a device fault, it records the fault
// first.
func (s *session) handleEvent(event nvml.EventData, notify func()) {
	if event.EventType != nvml.EventTypeXidCriticalError {
		// The recovery action has changed.
		notify()
		return
	}
	fault := newXidFault(event.EventData)
	if fault == nil {
		return
	}
	if pciInfo, ret := event.Device.GetPciInfo(); ret == nvml.SUCCESS {
		s.setXidFault(formatPCIAddress(pciInfo), fault)
	}
	notify()
}
