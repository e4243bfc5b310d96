package model

import (
	"errors"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/device"
)

// ErrCardNotListed means that no driver lists the card.
var ErrCardNotListed = errors.New("the card's driver does not list it")

// ErrCardNotResponding means that the card is missing, or that its hardware data cannot be read.
var ErrCardNotResponding = errors.New("the card does not respond")

// Card is the result of reading one device. It is immutable.
type Card struct {
	Device device.Device
	// Hardware is nil if the device does not respond.
	Hardware *v1alpha1.Hardware
	// Links is empty unless Device is a device.LinkReader.
	Links topology.Links
	// Fault is the reason why the card cannot be injected into containers, or nil.
	Fault error
	// MemoryLimitErr is the reason why the card has no hard memory limit, or nil.
	MemoryLimitErr error
	// NeedsCDI is true if the card can be injected only by a runtime that supports CDI devices.
	NeedsCDI bool
	// DeviceChecksum is the result of ComputeDeviceChecksum for the whole card.
	DeviceChecksum string
}

// IsResponding reports whether the card is present and its hardware data could be read. The receiver may be nil.
func (c *Card) IsResponding() bool {
	return c != nil && c.Hardware != nil
}

// IsInMIGMode reports whether the card responds and is in MIG mode. The receiver may be nil.
func (c *Card) IsInMIGMode() bool {
	return c.IsResponding() && len(c.Hardware.MIGProfiles) > 0
}

// DriverFault returns the fault that the driver has declared for the card. It returns nil if the card is healthy or
// has only failed to respond.
func (c *Card) DriverFault() *device.Fault {
	fault, _ := errors.AsType[*device.Fault](c.Fault)
	return fault
}

// Inventory is the result of reading all devices of a node. It is immutable.
type Inventory struct {
	// Cards is keyed by GPUCard name.
	Cards map[string]*Card
	// DriverErr is the reason why Cards may be incomplete, or nil.
	DriverErr error
}
