package nvidia

import (
	"testing"

	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
)

func TestListDevicesWithoutDriverInstallation(t *testing.T) {
	testCases := map[string]struct {
		vendor       string
		class        string
		kernelDriver string
		expectsError bool
	}{
		"GPU without a driver":            {vendor: "0x10de", class: "0x030200", expectsError: true},
		"module is loaded before NVML":    {vendor: "0x10de", class: "0x030000", kernelDriver: "nvidia", expectsError: true},
		"GPU is passed through to a VM":   {vendor: "0x10de", class: "0x030200", kernelDriver: "vfio-pci"},
		"NVIDIA device that is not a GPU": {vendor: "0x10de", class: "0x060400"},
		"GPU of another vendor":           {vendor: "0x8086", class: "0x030000"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			const deviceDir = "sys/bus/pci/devices/0000:18:00.0/"
			host := fakehost.New(t)
			host.WriteFile(deviceDir+"vendor", testCase.vendor+"\n")
			host.WriteFile(deviceDir+"class", testCase.class+"\n")
			if testCase.kernelDriver != "" {
				host.CreateSymlink(deviceDir+"driver", "../../../bus/pci/drivers/"+testCase.kernelDriver)
			}

			_, err := NewDriver(Options{HostRoot: host.Root}).ListDevices(t.Context())

			fixture.RequireNoError(t, fixture.CheckValue("whether there is an error", err != nil, testCase.expectsError))
		})
	}
}
