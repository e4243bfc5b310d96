package simulated

import (
	"context"
	"errors"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
)

// FaultKind is a fault that can be injected into a Card. The values are those of the sandbox's fault annotation.
type FaultKind string

const (
	// FaultWedged is cleared by a reset.
	FaultWedged FaultKind = "wedged"
	// FaultWedgedRepeatedly persists after a reset.
	FaultWedgedRepeatedly FaultKind = "keeps-wedging"
	// FaultSurvivabilityMode requires new firmware, and has no reset method.
	FaultSurvivabilityMode FaultKind = "survivability"
	// FaultDeviceMissing removes the card from the list of devices.
	FaultDeviceMissing FaultKind = "vanished"
)

var _ device.Resetter = (*Card)(nil)

// FaultKinds returns all kinds of fault.
func FaultKinds() []FaultKind {
	return []FaultKind{FaultWedged, FaultWedgedRepeatedly, FaultSurvivabilityMode, FaultDeviceMissing}
}

// InjectFault sets the fault of the card, or clears it if kind is empty. onRecovered is called, with the card locked,
// if a reset clears the fault.
func (c *Card) InjectFault(kind FaultKind, onRecovered func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fault = kind
	c.onRecovered = onRecovered
}

func (c *Card) isMissing() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fault == FaultDeviceMissing
}

// checkFaultLocked returns the error of a driver call on a faulty card. As with the xe driver, every call fails.
func (c *Card) checkFaultLocked() error {
	switch c.fault {
	case FaultWedged, FaultWedgedRepeatedly:
		methods := []device.ResetMethod{device.ResetMethodRebind, device.ResetMethodBus}
		if c.hardware.Vendor == v1alpha1.VendorNVIDIA {
			methods = []device.ResetMethod{device.ResetMethodGPU}
		}
		return &device.Fault{Cause: "the device is wedged", ResetMethods: methods}
	case FaultSurvivabilityMode:
		return &device.Fault{Cause: "the card is in survivability mode, and its firmware must be flashed"}
	case FaultDeviceMissing:
		return errors.New("no such device")
	default:
		return nil
	}
}

// ListProcesses implements device.Resetter.
func (c *Card) ListProcesses(context.Context) ([]device.Process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var processes []device.Process
	for _, client := range c.listClientsLocked() {
		processes = append(processes, client.Process)
	}
	return processes, nil
}

// Reset implements device.Resetter. As on hardware, a reset removes the memory limits and the MIG instances.
func (c *Card) Reset(context.Context, device.ResetMethod) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.listClientsLocked()) > 0 || c.fault == FaultSurvivabilityMode {
		return errors.New("the card is in use, or in survivability mode")
	}
	clear(c.memoryLimits)
	c.instances = nil
	if c.fault == FaultWedged {
		c.fault = ""
		c.onRecovered()
	}
	return nil
}
