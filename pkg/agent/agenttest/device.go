package agenttest

import (
	"context"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

// Device is a device.Device that returns the values of its fields. A test embeds it to add optional interfaces.
type Device struct {
	PCIAddress  string
	Hardware    v1alpha1.Hardware
	HardwareErr error
	Access      device.Access
	AccessErr   error
}

// Address implements device.Device.
func (d *Device) Address() string {
	return d.PCIAddress
}

// ReadHardware implements device.Device.
func (d *Device) ReadHardware(context.Context) (v1alpha1.Hardware, error) {
	return d.Hardware, d.HardwareErr
}

// PrepareAccess implements device.Device.
func (d *Device) PrepareAccess(context.Context) (device.Access, error) {
	return d.Access, d.AccessErr
}

// NewCard returns a responding card for gpu, with empty hardware data.
func NewCard(gpu device.Device) *model.Card {
	return &model.Card{Device: gpu, Hardware: &v1alpha1.Hardware{}}
}
