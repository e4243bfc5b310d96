package nvidia_test

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

// findOnlyCard returns the card of a host that has exactly one, and its hardware.
func findOnlyCard(t *testing.T, host *fakehost.Host, library *nvmlsim.Library) (device.Device, v1alpha1.Hardware) {
	t.Helper()
	driver := nvidia.NewDriver(nvidia.Options{HostRoot: host.Root, LoadNVML: library.Load})
	cards, err := driver.ListDevices(t.Context())
	fixture.RequireNoError(t, err, fixture.CheckValue("the number of cards", len(cards), 1))
	hardware, err := cards[0].ReadHardware(t.Context())
	fixture.RequireNoError(t, err)
	return cards[0], hardware
}

// readThroughNVML serves simulated through NVML, and returns the hardware that the driver reads.
func readThroughNVML(t *testing.T, simulated v1alpha1.Hardware) v1alpha1.Hardware {
	t.Helper()
	host := fakehost.New(t)
	host.InstallNVIDIA("", nvmlsim.DriverVersion, 1)
	_, hardware := findOnlyCard(t, host, nvmlsim.New(simulated))
	return hardware
}

func TestListDevicesWithoutDriver(t *testing.T) {
	cards, err := nvidia.NewDriver(nvidia.Options{HostRoot: fakehost.New(t).Root}).ListDevices(t.Context())
	fixture.RequireNoError(t, err, fixture.CheckValue("the number of cards", len(cards), 0))
}

func TestLibraryOutsideHostRootIsNotLoaded(t *testing.T) {
	agentImage := fakehost.New(t)
	agentImage.WriteFile("libnvidia-ml.so.1", "")
	host := fakehost.New(t)
	host.CreateSymlink(fakehost.NVIDIALibraryDir+"/libnvidia-ml.so.1", agentImage.Path("libnvidia-ml.so.1"))
	library := nvmlsim.New(v1alpha1.Hardware{Address: "0000:01:00.0"})

	_, err := nvidia.NewDriver(nvidia.Options{HostRoot: host.Root, LoadNVML: library.Load}).ListDevices(t.Context())
	fixture.RequireNoError(t, err, fixture.CheckValue("whether NVML is in use", library.IsInUse(), false))
}

func TestReadHardware(t *testing.T) {
	const address = "0001:af:00.0"
	expectedModelByProduct := map[string]string{
		"geforce-rtx-4090":                      "rtx-4090",
		"geforce-rtx-4080-super":                "rtx-4080-super",
		"a100-sxm4-40gb":                        "a100-40gb",
		"h100-80gb-hbm3":                        "h100-80gb",
		"rtx-pro-6000-blackwell-server-edition": "rtx-pro-6000",
	}
	for product, expectedModel := range expectedModelByProduct {
		t.Run(product, func(t *testing.T) {
			totalVRAM := 16 * size.Gi
			actual := readThroughNVML(t, v1alpha1.Hardware{ID: "1", Address: address, Model: product, VRAM: new(totalVRAM.Quantity())})
			fixture.RequireNoError(t,
				fixture.CheckValue("Model", actual.Model, expectedModel),
				fixture.CheckValue("Address", actual.Address, address),
				fixture.CheckValue("VRAM", size.FromQuantity(actual.VRAM), totalVRAM-nvmlsim.ReservedBytes),
			)
		})
	}
}

func TestReadHardwareWithUnifiedMemory(t *testing.T) {
	actual := readThroughNVML(t, v1alpha1.Hardware{Address: "000f:01:00.0", Model: "gb10"})
	fixture.RequireNoError(t,
		fixture.CheckValue("UnifiedMemory", actual.UnifiedMemory, true),
		fixture.CheckValue("VRAM", actual.VRAM, nil),
	)
}
