package agent

import (
	"context"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/test/fakehost"
)

// The GPUCard names of the fake devices.
const (
	b580Card         = "n-0-0000-03-00-0"
	b60Card          = "n-0-0000-04-00-0"
	firstNVIDIACard  = "n-0-0000-18-00-0"
	secondNVIDIACard = "n-0-0000-19-00-0"
	thirdNVIDIACard  = "n-0-0000-1a-00-0"
	orinCard         = "n-0-17000000-gpu"
)

// Card entries for installNVIDIA.
const (
	migH100Entry = "{model: h100-80gb, mig: true}"
	// card16GiEntry has 16Gi of VRAM after the driver's own reservation.
	card16GiEntry = "{model: lab, vram: 16784Mi}"
)

// memoryLimitSymbol is the NVML function that drivers without per-cgroup memory limits lack.
const memoryLimitSymbol = "nvmlDeviceSetMemoryLimits_v1"

// The recovery actions that NVML reports together with an Xid error.
const (
	actionNone   = 0
	actionReset  = 1
	actionReboot = 2
)

func newB580() fakehost.IntelGPU {
	return fakehost.IntelGPU{Address: "0000:03:00.0", VRAM: 12216 * size.Mi}
}

func newB60() fakehost.IntelGPU {
	return fakehost.IntelGPU{Address: "0000:04:00.0", PCIID: "e211", Index: 1, VRAM: 24480 * size.Mi}
}

// formatB580Region returns the line of a dmem cgroup file that has value for the B580.
func formatB580Region(value string) string {
	return newB580().RegionName() + " " + value
}

func newVRAMGrant(cardName string, budget size.Bytes) grant.Grant {
	return grant.Grant{Card: cardName, VRAM: budget}
}

// newMIGGrant returns a grant of a MIG instance on firstNVIDIACard. Its budget is 9Gi for each memory slice, which is
// slightly less than the slice's size on an H100.
func newMIGGrant(profile string, start, sliceCount int32) grant.Grant {
	return grant.Grant{
		Card: firstNVIDIACard,
		VRAM: size.Bytes(sliceCount) * 9 * size.Gi,
		MIG:  v1alpha1.MIGInstance{Profile: profile, Start: start, Size: sliceCount},
	}
}

// newSMGrant returns a grant of an SM partition that is expected to use 5 W.
func newSMGrant(cardName string, start, count int32) grant.Grant {
	return grant.Grant{Card: cardName, VRAM: size.Gi, SMs: v1alpha1.SMRange{Start: start, Count: count}, Watts: 5}
}

// driverWithFakeMIGSpecs bypasses NVIDIA's CDI generator for MIG instances, because the generator reads the real /proc.
type driverWithFakeMIGSpecs struct {
	*nvidia.Driver
}

func (d driverWithFakeMIGSpecs) ListDevices(ctx context.Context) ([]device.Device, error) {
	devices, err := d.Driver.ListDevices(ctx)
	for i := range devices {
		if discrete, ok := devices[i].(discreteNVIDIADevice); ok {
			devices[i] = deviceWithFakeMIGSpecs{discreteNVIDIADevice: discrete}
		}
	}
	return devices, err
}

type discreteNVIDIADevice interface {
	device.Device
	device.MemoryLimiter
	device.UsageReader
	device.VRAMPoller
	device.MIGManager
	device.Resetter
	device.DrainChecker
	device.ClientTerminator
	device.ClockReader
	device.ClockLocker
	device.SMPartitioner
}

type deviceWithFakeMIGSpecs struct {
	discreteNVIDIADevice
}

func (deviceWithFakeMIGSpecs) PrepareInstanceAccess(_ context.Context, instance device.Instance) (device.Access, error) {
	return device.Access{CDIDevices: []string{"berth.sh/nvidia=" + instance.ID}}, nil
}
